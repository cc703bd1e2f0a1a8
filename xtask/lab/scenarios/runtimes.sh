# A healthy node on each line of containerd: a DaemonSet writes the CNI config and lifts a taint, and a Deployment follows.
# kernel: 6.12
# needs: containerd-trixie containerd-sid
setup_node
setup_credentials
start_control_plane
start_registry
for release in bookworm trixie sid; do publish $release; done
start_scheduler
systemd-run -q -u lab-controllers /k8s/kube-controller-manager --kubeconfig=/etc/kubernetes/admin.conf --leader-elect=false \
  --secure-port=0 --controllers=daemonset,deployment,replicaset
mv "$CNI_DIR/10-lab.conflist" /srv
cat >/srv/agent <<SCRIPT
busybox cp /srv/10-lab.conflist /cni
api() { /usr/bin/curl -sfk -H 'Authorization: Bearer admin-CANARY' "https://127.0.0.1:6443/api/v1/nodes/$NODE_NAME?fieldManager=agent" "\$@"; }
until api | busybox grep -q KubeletReady; do busybox sleep 1; done
api -o /dev/null -X PATCH -H 'Content-Type: application/merge-patch+json' -d '{"spec": {"taints": null}}'
busybox sleep 1000000
SCRIPT
# shellcheck disable=SC2016 # jq's variable
owner daemonsets agent localhost/pause:1 '{"/usr": "/usr", "/lib": "/usr/lib", "/lib64": "/usr/lib64", "/srv": "/srv", "/cni": "'"$CNI_DIR"'"} as $dirs |
  .spec.volumes = [$dirs | to_entries[] | {name: .key[1:], hostPath: {path: .value}}] | .spec.tolerations = [{operator: "Exists"}] |
  .spec.containers[0] += {command: ["busybox", "sh", "/srv/agent"], volumeMounts: [$dirs | keys[] | {name: .[1:], mountPath: .}]}'

for release in bookworm trixie sid; do
  api DELETE /apis/apps/v1/namespaces/default/deployments >/dev/null
  api DELETE /apis/apps/v1/namespaces/default/replicasets >/dev/null
  afresh --kubeconfig=/etc/kubernetes/kubelet.conf --register-with-taints=node.example.com/agent-not-ready=true:NoSchedule
  systemctl stop containerd
  rm -f "$CNI_DIR"/*
  [ $release = bookworm ] || tar xf /lab/bin/containerd-$release.tar -C /usr/bin
  systemctl start containerd
  owner deployments web-$release "$REGISTRY/$release:1" '.spec.hostNetwork = false'
  reach "the Deployment has a pod" 120 pod_says web-$release Pending
  record "containerd-$(containerd --version | cut -d' ' -f3 | tr -d v | cut -d. -f1,2)"
  systemctl start kubelet
  reach "the Deployment's pod runs" 200 is_ready web-$release
  stop_recording
  web=$(pods_of web-$release | jq -r '.items[0].metadata.name')
  expect warnings
  expect run registered node_ready schedulable
  expect path pod+agent "pull+of+$REGISTRY/$release"
  expect verdict Pod "$web" ran
  expect pulls "$web"
done
