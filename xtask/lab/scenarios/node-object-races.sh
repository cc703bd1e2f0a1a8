# Faults that only the API server shows. A second controller keeps overwriting the Node's
# addresses; then the Node is recreated with another pod range under a running kube-proxy, which
# 1.24 does not notice and 1.34 does.
# kubernetes: 1.34.3 1.24.3
setup_node
setup_credentials
start_control_plane
setup_kubelet --kubeconfig=/etc/kubernetes/kubelet.conf "--node-ip=$NODE_IP" --node-status-update-frequency=4s
mkdir "$MANIFESTS"
version=$(kubelet_version)
node=/api/v1/nodes/node1
has_own_address() { api GET $node | grep -q "\"address\": *\"$NODE_IP\""; }
overwrite_address() {
  api PATCH "$node/status?fieldManager=cloud-controller-manager" \
    '{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.99"}]}}' >/dev/null
}

# The API server's own start, a first pod range, and one change of address.
record "node-settles-$version"
systemctl start kubelet
reach "node1 is Ready" 240 node_ready
reach "the API server is ready" 120 api_ready
systemd-run -q -u kube-proxy /k8s/kube-proxy --kubeconfig=/etc/kubernetes/admin.conf --detect-local-mode=NodeCIDR
api PATCH $node '{"spec": {"podCIDR": "198.51.100.0/25"}}' >/dev/null
reach "kube-proxy is healthy" 90 curl -sf http://127.0.0.1:10256/healthz
systemctl stop kubelet
overwrite_address
stop_recording
expect warnings
expect run registered node_ready
expect unexplained 0.05

record "node-restart-$version" --until node_ready --timeout 2m
systemctl start kubelet
await_recording
expect warnings
expect run registered node_ready
expect unexplained 0.05

reach "the kubelet has its address back" 60 has_own_address
record "node-address-flap-$version"
sleep 3
for round in 1 2; do
  overwrite_address
  reach "round $round: the kubelet has its address back" 30 has_own_address
done
stop_recording
expect warnings node-address-flap
expect finding node-address-flap writers=cloud-controller-manager,kubelet provided_node_ip=unset

record "pod-cidr-$version"
sleep 3
api DELETE $node >/dev/null
api POST /api/v1/nodes '{"metadata": {"name": "node1"}, "spec": {"podCIDR": "198.51.100.128/25"}}' >/dev/null
sleep 12
stop_recording
if systemctl -q is-active kube-proxy; then
  [ "$version" = 1.24.3 ] || fail "kube-proxy did not exit"
  expect warnings pod-cidr-changed
  expect finding pod-cidr-changed old_cidr=198.51.100.0/25 new_cidr=198.51.100.128/25
else
  expect warnings
fi
