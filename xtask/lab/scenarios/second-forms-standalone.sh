# The faults of field-standalone in other forms: other names, paths and periods, an older kubelet, and --v=0.
# kubernetes: 1.29.4
export RESTART_SECONDS=3
declare loop_cost # set by restart_loop
MANIFESTS=/opt/node/pods.d
KUBELET_CONFIG=/opt/node/agent.conf
RUNTIME_SOCKET=/run/node/cri.sock
root=/srv/agent
setup_node
setup_kubelet --v=0 --root-dir=$root --resolv-conf=/run/node/dns.conf
echo 'fileCheckFrequency: 11s' >>"$KUBELET_CONFIG"
echo 'nameserver 127.0.0.1' >/run/node/dns.conf
mkdir "$MANIFESTS"
cp "$KUBELET_CONFIG" /root/good.conf
restore_config() { cp /root/good.conf "$KUBELET_CONFIG"; }

echo 'featureGates: {DynamicKubeletConfig: false}' >>"$KUBELET_CONFIG"
record second-loop-gate
restart_loop restore_config
stop_recording
expect warnings kubelet-restart-loop
expect finding kubelet-restart-loop reason=feature_gate gate=DynamicKubeletConfig "file=$KUBELET_CONFIG" "lost=$loop_cost"

systemctl stop kubelet
echo '{"policyName":"static","defaultCpuSet":"0-7","checksum":1}' >$root/cpu_manager_state
record second-loop-checkpoint
restart_loop rm $root/cpu_manager_state
stop_recording
expect warnings kubelet-restart-loop
expect finding kubelet-restart-loop reason=checkpoint "file=$root/cpu_manager_state" "lost=$loop_cost"

systemctl stop kubelet
watches=$(sysctl -n fs.inotify.max_user_watches)
mkdir /run/tree && touch /run/tree/{1..400}
ln -s "$(command -v tail)" /run/log-shipper
systemd-run -q -u shipper /run/log-shipper -f /run/tree/{1..400}
sleep 2
# A few are left, since systemd needs some to restart a unit.
sysctl -qw fs.inotify.max_user_watches=$(($(cat /proc/[0-9]*/fdinfo/* 2>/dev/null | grep -c ^inotify) + 10))
free_watches() { sysctl -qw "fs.inotify.max_user_watches=$watches"; }
record second-inotify-watches
restart_loop free_watches
stop_recording
expect warnings inotify-exhausted kubelet-restart-loop
expect finding inotify-exhausted sysctl=fs.inotify.max_user_watches process=log-shipper "lost=$loop_cost"

# The slow unit is two steps away, behind a target.
systemctl stop kubelet shipper
slow_unit wait-for-lease.service 7
unit uplink.target '[Unit]' {Wants,After}=wait-for-lease.service
kubelet_drop_in '[Unit]' {Wants,After}=uplink.target
record second-unit-slow --until healthz_ok --timeout 2m
systemctl start kubelet
await_recording
expect warnings blocked-before-kubelet
expect finding blocked-before-kubelet unit=wait-for-lease.service lost=7

# The socket is there, but what made it has gone.
systemctl stop kubelet
kubelet_drop_in
unit containerd.service.d/stay-down.conf '[Service]' Restart=no
systemctl kill -s KILL --kill-whom=main containerd
killed=$(now)
record second-runtime-refuses
restart_loop systemctl restart containerd
stop_recording
expect warnings unit-failed runtime-not-ready kubelet-restart-loop
expect finding unit-failed unit=containerd.service ongoing=false \
  "lost=$(seconds_between "$killed" "$(unit_time containerd ActiveEnter)")"
expect finding runtime-not-ready "socket=$RUNTIME_SOCKET" ongoing=false

systemctl stop kubelet
static_pod cache >"$MANIFESTS/cache.json"
mkdir /srv/second-disk
record second-changes
systemctl start kubelet
reach "cache has started" 120 pod_started cache
step_clock 900 chronyd
{ cat /root/good.conf; echo 'maxPods: 7'; } | run_as cloud-init tee "$KUBELET_CONFIG" >/dev/null
echo 'nameserver 127.0.0.9' >/run/node/.dns && run_as netconfig mv /run/node/.dns /run/node/dns.conf
mount --bind /srv/second-disk /srv
sleep 3
stop_recording
expect warnings clock-step file-changed-after-read mounted-over
expect finding clock-step direction=forward process=chronyd says=15+min
expect finding file-changed-after-read "file=$KUBELET_CONFIG" process=cloud-init
expect finding file-changed-after-read file=/run/node/dns.conf process=netconfig
expect finding mounted-over mount=/srv
systemctl stop kubelet
umount /srv

# Here it is the manifest directory itself that hangs, and it never recovers.
reset_kubelet
hang_mount "$MANIFESTS" bucket:pods
record second-hang
systemctl start kubelet
reach "a call hangs" 120 is_hung "$(systemctl show -P MainPID kubelet)"
sleep 9
stop_recording
expect warnings syscall-hang
expect finding syscall-hang "mount=$MANIFESTS" says=bucket:pods ongoing=true
