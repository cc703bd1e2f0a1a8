# Mistakes in the manifest directory, and habits that look like them but do no harm.
setup_node

# with_volume NAME PATH: a pod that needs a directory of the host.
with_volume() {
  static_pod "$1"
  echo '    volumeMounts: [{name: data, mountPath: /data}]'
  echo "  volumes: [{name: data, hostPath: {path: $2, type: Directory}}]"
}

setup_kubelet --file-check-frequency=5s --node-labels=secret=CANARY
move_in_manifests web
with_volume tsdb /srv/absent >"$MANIFESTS/tsdb.yaml"
static_pod agent | sed 's/pause:1/absent:1/' >"$MANIFESTS/agent.yaml"
{
  static_pod vault
  echo '    env: [{name: PASSWORD, value: CANARY}]'
  echo '    securityContext: {runAsNonRoot: true}'
} >"$MANIFESTS/vault.yaml"
static_pod broken | sed 's/^  hostNetwork/ hostNetwork/' >"$MANIFESTS/broken.yaml"
static_pod job | sed 's/kind: Pod/kind: Job/' >"$MANIFESTS/job.yaml"
record manifest-mistakes
systemctl start kubelet
reach "web has started" 120 pod_started web
sed -i.bak 's/name: main/name: edited/' "$MANIFESTS/web.yaml"
sleep 25
stop_recording
expect warnings manifest-shadowed config-invalid static-pod-stuck
expect finding manifest-shadowed "file=$MANIFESTS/web.yaml" "winner=$MANIFESTS/web.yaml.bak"
expect finding config-invalid "file=$MANIFESTS/broken.yaml" line=6
expect finding config-invalid "file=$MANIFESTS/job.yaml" line=2
expect finding static-pod-stuck pod=tsdb stage=volumes says=/srv/absent ongoing=true
expect finding static-pod-stuck pod=agent reason=ErrImageNeverPull
expect finding static-pod-stuck pod=vault reason=CreateContainerConfigError

# Two faults that are cured, with the log in JSON and in a file.
reset_kubelet
setup_kubelet --logging-format=json
printf '[Service]\nStandardError=append:/var/log/kubelet.json\n' >>/etc/systemd/system/kubelet.service
systemctl daemon-reload
mkdir "$MANIFESTS"
with_volume tsdb /srv/late >"$MANIFESTS/tsdb.yaml"
record volume-late-watch-lost
systemctl start kubelet
reach "the volume fails" 120 grep -q 'hostPath type check failed' /var/log/kubelet.json
sleep 10
mkdir -p /srv/late
reach "tsdb has started" 90 pod_started tsdb
cp -a "$MANIFESTS" /run/manifests
mount --bind /run/manifests "$MANIFESTS"
sleep 1
# One of them may be written just before a relist, but not both.
static_pod late >"$MANIFESTS/late.yaml"
sleep 2
static_pod also-late >"$MANIFESTS/also-late.yaml"
reach "late has started" 90 pod_started late
reach "also-late has started" 90 pod_started also-late
stop_recording
umount "$MANIFESTS"
logs=$(echo /var/log/pods/kube-system_tsdb-*)
expect warnings static-pod-stuck manifest-watch-lost
expect finding static-pod-stuck pod=tsdb ongoing=false \
  "lost=$(seconds_between "$(born_at "/var/lib/kubelet/pods/${logs##*_}")" "$(born_at "$logs")")"
expect finding manifest-watch-lost "directory=$MANIFESTS" says=late.yaml

reset_kubelet
setup_kubelet
move_in_manifests web kube-proxy
cp "$MANIFESTS/web.yaml" "$MANIFESTS/.web.yaml.swp"
echo '  fieldOfAFutureRelease: true' >>"$MANIFESTS/web.yaml"
{
  static_pod slow
  echo '  initContainers: [{name: wait, image: "localhost/pause:1", command: [busybox, sleep, "32"]}]'
} >"$MANIFESTS/slow.yaml"
record manifest-habits
systemctl start kubelet
reach "kube-proxy has started" 120 pod_started kube-proxy
rm "$MANIFESTS/kube-proxy.yaml"
sleep 8
static_pod kube-proxy >"$MANIFESTS/kube-proxy.yaml"
{ sleep 0.5; static_pod unhurried; } >"$MANIFESTS/unhurried.yaml"
sed -i '1i # edited in place' "$MANIFESTS/web.yaml"
reach "slow has started" 120 compgen -G '/var/log/containers/slow-*_main-*'
stop_recording
expect warnings
expect finding config-invalid severity=info says=fieldOfAFutureRelease
expect pod slow read admitted sandbox started
expect pod unhurried written read started
expect unexplained 0.05
