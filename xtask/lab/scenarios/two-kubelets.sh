# A node as kind makes one, in pid, mount, UTS and network namespaces of its own and with its own runtime and journal,
# beside the host's kubelet. Both use the same paths and ports. The host is renamed under them.
setup_node
setup_kubelet --hostname-override=outer
move_in_manifests web

inner_node() {
  local dir
  hostname kind-worker
  ip link set lo up
  setup_network
  sed 's/cgroupDriver: systemd/cgroupDriver: cgroupfs\ncgroupsPerQOS: false\nenforceNodeAllocatable: []/' "$KUBELET_CONFIG" >/run/inner.yaml
  sed '/SystemdCgroup/d' /etc/containerd/config.toml >/run/inner.toml
  for dir in /run/containerd /var/lib/{containerd,kubelet} /var/log/{pods,containers} "$MANIFESTS"; do
    mkdir -p "$dir" "/var/inner$dir"
    mount --bind "/var/inner$dir" "$dir"
  done
  cp /run/inner.yaml "$KUBELET_CONFIG"
  static_pod db >"$MANIFESTS/db.yaml"
  mount -t tmpfs journal /run/systemd/journal
  mount -t tmpfs journal /var/log/journal
  mount -t tmpfs journal /run/log/journal
  /lib/systemd/systemd-journald &
  containerd --config /run/inner.toml 2>/dev/null &
  wait_for 60 ctr version
  import_image localhost/pause:1 /bin/busybox
  touch /run/inner-ready
  wait_for 120 test -e /run/inner-go
  systemd-cat -t kubelet kubelet "--config=$KUBELET_CONFIG"
  echo "the inner kubelet exited with $?"
}
{
  echo '. /lab/guest/lib.sh'
  declare -f inner_node
  echo inner_node
} >/run/inner.sh
systemd-run -q -u kind-worker -E PATH -p Delegate=yes unshare --fork --pid --mount-proc --uts --net bash /run/inner.sh
reach "the inner node is ready for its kubelet" 120 test -e /run/inner-ready

record two-kubelets
systemctl start kubelet
touch /run/inner-go
reach "web has started" 150 pod_started web
wait_for 90 compgen -G '/var/inner/var/log/containers/db-*.log' || fail "$(journalctl -u kind-worker -o cat | tail -30)"
hostname renamed-host
sleep 3
stop_recording
expect warnings
kstrace export two-kubelets.kst | jq -e 'any(.events[]; .node == 1 and .topic == "sync_loop_started")' >/dev/null ||
  fail "the inner kubelet's log was not followed"
expect nodes outer kind-worker
expect pod web node=0 read admitted started
expect pod db node=1 read admitted started
expect run node=1 exec config_read hostname_read manifest_watch healthz_ok
