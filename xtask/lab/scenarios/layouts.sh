# A real kubelet, laid out as each distribution lays it out, is traced with no flags.
# needs: embed
setup_node
setup_credentials
start_control_plane
reach "the API server is ready" 300 api_ready
setup_kubelet
base=$(grep -v staticPodPath "$KUBELET_CONFIG")
rm "$KUBELET_CONFIG" /etc/systemd/system/kubelet.service
credentials=$(cat /etc/kubernetes/kubelet.conf)

put() { mkdir -p "${1%/*}" && printf '%s\n' "${@:2}" >"$1"; }
link() { mkdir -p "${1%/*}" && ln -sf "${2:-/k8s/kubelet}" "$1"; }
# json_config FILE [JSON fields]
json_config() {
  put "$1" '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd",' \
    "${2:+$2,}" '"authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}'
}

# layout NAME MANIFESTS ARGUMENT of systemd-run...: records a start. MANIFESTS is `null` where there are none.
layout() {
  [ "$2" = null ] || put "$2/web.yaml" "$(static_pod web)"
  record "layout-$1" --until node_ready --timeout 150s
  systemd-run -q --collect -u "${UNIT:-kubelet}" "${@:3}"
  await_recording
  systemctl stop "${UNIT:-kubelet}"
  api DELETE "/api/v1/nodes/$NODE_NAME" >/dev/null
  expect warnings
  expect run node_name=node1 exec healthz_ok node_ready
  expect sources cri api log
  expect setting "static_pod_path=$2"
  [ "$2" = null ] || expect pod web read
}
# embedded PROCESS_NAME JOURNAL_TAG
embedded() { echo "-E LD_PRELOAD=/lab/bin/libembed.so -E EMBED_AS=$1 -p SyslogIdentifier=$2"; }

put "$KUBELET_CONFIG" "$base" "staticPodPath: $MANIFESTS"
kubeadm_flags=("--config=$KUBELET_CONFIG" --kubeconfig=/etc/kubernetes/kubelet.conf)
link /usr/bin/kubelet
layout kubeadm "$MANIFESTS" /usr/bin/kubelet "${kubeadm_flags[@]}"

link /var/lib/minikube/binaries/v1.34.3/kubelet
layout minikube "$MANIFESTS" /var/lib/minikube/binaries/v1.34.3/kubelet "${kubeadm_flags[@]}" --hostname-override=node1 "--node-ip=$NODE_IP"

link /run/k3s/containerd/containerd.sock "$RUNTIME_SOCKET"
for name in rke2 k3s; do
  agent=/var/lib/rancher/$name/agent
  [ $name = rke2 ] || agent=/srv/k3s/agent
  put /etc/rancher/k3s/config.yaml.d/10-site.yaml 'data-dir: /srv/k3s'
  put $agent/kubelet.kubeconfig "$credentials"
  put $agent/etc/kubelet.conf.d/00-$name-defaults.conf "$base" "staticPodPath: $agent/pod-manifests" \
    'containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock'
  flags="--config-dir=$agent/etc/kubelet.conf.d --kubeconfig=$agent/kubelet.kubeconfig --read-only-port=0"
  if [ $name = rke2 ]; then
    mkdir $agent/logs
    UNIT=rke2-agent layout rke2 $agent/pod-manifests sh -c "kubelet $flags 2>&1 | cat >$agent/logs/kubelet.log"
  else
    link /var/lib/rancher/k3s/data/bin/k3s-agent
    # shellcheck disable=SC2046 # it prints several words
    UNIT=k3s-agent layout k3s $agent/pod-manifests $(embedded k3s-agent k3s) -E "EMBED_FLAGS=$flags" \
      /var/lib/rancher/k3s/data/bin/k3s-agent agent --server=https://127.0.0.1:6443 --token=CANARY
    expect setting layout=k3s
  fi
  expect setting runtime_endpoint=unix:///run/k3s/containerd/containerd.sock
done

link /var/lib/k0s/bin/kubelet
link /run/k0s/containerd.sock "$RUNTIME_SOCKET"
put /run/k0s/kubelet/config.yaml "$base" 'containerRuntimeEndpoint: unix:///run/k0s/containerd.sock'
put /var/lib/k0s/kubelet.conf "$credentials"
# k0s logs each of the kubelet's lines within one of its own. A shell and jq play it, under its name.
cat >/srv/k0s <<'SCRIPT'
/var/lib/k0s/bin/kubelet --config=/run/k0s/kubelet/config.yaml --root-dir=/var/lib/k0s/kubelet --kubeconfig=/var/lib/k0s/kubelet.conf 2>/run/k0s/pipe &
exec /usr/local/bin/k0s --unbuffered -rR '"time=\"\(now | strftime("%F %T"))\" level=info msg=\(@json) component=kubelet stream=stderr"' </run/k0s/pipe
SCRIPT
mkfifo /run/k0s/pipe
link /usr/local/bin/k0s /usr/bin/jq
link /run/k0s/k0s /bin/dash
UNIT=k0sworker layout k0s null /run/k0s/k0s /srv/k0s
expect setting root_dir=/var/lib/k0s/kubelet

export SNAP_DATA=/var/snap/microk8s/8148 SNAP_COMMON=/var/snap/microk8s/common
link /snap/microk8s/8148/kubelite
link $SNAP_COMMON/run/containerd.sock "$RUNTIME_SOCKET"
put $SNAP_DATA/credentials/kubelet.config "$credentials"
# shellcheck disable=SC2016 # kubelite expands them
put $SNAP_DATA/args/kubelet '--kubeconfig=${SNAP_DATA}/credentials/kubelet.config' '--root-dir=${SNAP_COMMON}/var/lib/kubelet' \
  '--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock' --cgroup-driver=systemd
flags=$(sed "s#\${SNAP_DATA}#$SNAP_DATA#; s#\${SNAP_COMMON}#$SNAP_COMMON#" $SNAP_DATA/args/kubelet | xargs)
# shellcheck disable=SC2046 # it prints several words
UNIT=snap.microk8s.daemon-kubelite layout microk8s null $(embedded kubelite microk8s.daemon-kubelite) -E "EMBED_FLAGS=$flags" -E SNAP_DATA -E SNAP_COMMON \
  /snap/microk8s/8148/kubelite --{kubelet,proxy,scheduler}-args-file=$SNAP_DATA/args/kubelet --start-control-plane=false
expect setting layout=microk8s root_dir=$SNAP_COMMON/var/lib/kubelet

put /var/lib/kubelet/kubeconfig "$credentials"
json_config /etc/kubernetes/kubelet/config.json
json_config /etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf '"healthzPort": 10348'
layout eks null /usr/bin/kubelet --config=/etc/kubernetes/kubelet/config.json --config-dir=/etc/kubernetes/kubelet/config.json.d \
  --kubeconfig=/var/lib/kubelet/kubeconfig --hostname-override=node1
expect setting healthz_port=10348

link /home/kubernetes/bin/kubelet
put /home/kubernetes/kubelet-config.yaml "$base" "staticPodPath: $MANIFESTS" 'readOnlyPort: 10255'
layout gke "$MANIFESTS" /home/kubernetes/bin/kubelet --v=2 --config /home/kubernetes/kubelet-config.yaml --kubeconfig=/var/lib/kubelet/kubeconfig
expect setting read_only_port=10255

link /usr/local/bin/kubelet
layout aks "$MANIFESTS" /usr/local/bin/kubelet --enable-server --v=2 --kubeconfig /var/lib/kubelet/kubeconfig --cgroup-driver=systemd \
  --pod-manifest-path="$MANIFESTS"
expect setting config_file=null

# Talos keeps the kubelet's files in a container's mount namespace.
put /system/kubernetes/kubelet.yaml "$base" "staticPodPath: /system/manifests"
put /system/kubernetes/kubeconfig-kubelet "$credentials"
cp -r "$PKI" /system/kubernetes
layout talos /system/manifests -p BindPaths=/system/kubernetes:/etc/kubernetes \
  /usr/local/bin/kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig=/etc/kubernetes/kubeconfig-kubelet

# On OpenShift, kubelet.conf is the config, and a script execs the kubelet.
put /etc/kubernetes/kubelet.conf "$base" "staticPodPath: $MANIFESTS"
link /var/run/crio/crio.sock "$RUNTIME_SOCKET"
# shellcheck disable=SC2016 # the script expands it
put /usr/local/bin/kubenswrapper '#!/bin/sh' 'exec "$@"'
chmod +x /usr/local/bin/kubenswrapper
layout openshift "$MANIFESTS" /usr/local/bin/kubenswrapper /usr/bin/kubelet --config=/etc/kubernetes/kubelet.conf \
  --kubeconfig=/var/lib/kubelet/kubeconfig --container-runtime-endpoint=/var/run/crio/crio.sock
expect setting config_file=/etc/kubernetes/kubelet.conf
