# Nothing is where kubeadm puts it, and kstrace is told nothing. Both races happen in other forms,
# and bpftrace counts the kubelet's opens beside kstrace.
# kubernetes: 1.31.4
setup_node
KUBELET_CONFIG=/opt/node/etc/kubelet.json
MANIFESTS=/opt/node/pods.d
setup_kubelet --config-dir /opt/node/etc/conf.d --root_dir=/opt/node/state --healthz-port 20248
mkdir -p /opt/node/etc/conf.d/site
cat >"$KUBELET_CONFIG" <<JSON
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "staticPodPath": "../pods.d", "healthzPort": 1, "fileCheckFrequency": "1m", "podLogsDir": "/opt/node/logs",
 "cgroupDriver": "systemd", "authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}
JSON
cat >/opt/node/etc/conf.d/site/10-period.conf <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
fileCheckFrequency: 13s
YAML

# The kubelet's children carry its name until they exec, so count by pid.
bpftrace -e 'BEGIN { printf("tracing\n"); }
  tracepoint:syscalls:sys_exit_open, tracepoint:syscalls:sys_exit_openat, tracepoint:syscalls:sys_exit_openat2
  /comm == "kubelet"/ { @[pid] = count(); }' -B none >bpftrace.log 2>&1 &
bpftrace=$!
reach "bpftrace is counting" 180 grep -q tracing bpftrace.log
sleep 2

record other-layout
systemctl start kubelet
kubelet=$(systemctl show -P MainPID kubelet)
reach "the kubelet is healthy" 120 kubelet_healthy 20248
move_in_manifests cache
echo edge-9 >/proc/sys/kernel/hostname
reach "cache has started" 90 pod_started cache
systemctl stop kubelet
stop_recording
kill -INT "$bpftrace"
wait "$bpftrace"
expect warnings manifest-missed-by-watch hostname-changed-after-read
expect finding manifest-missed-by-watch "file=$MANIFESTS/cache.yaml"
expect finding hostname-changed-after-read old_name=node1 new_name=edge-9 process=bash
expect setting "static_pod_path=$MANIFESTS" file_check_frequency_ns=13000000000 healthz_port=20248 root_dir=/opt/node/state
expect run exec config_read hostname_read healthz_ok
expect pod cache written read admitted sandbox started
expect opens "$(sed -n "s/^@\[$kubelet\]: //p" bpftrace.log)"
