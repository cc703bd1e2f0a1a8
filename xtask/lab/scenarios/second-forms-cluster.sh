# The faults of field-cluster in other forms: other names, paths and periods, an older version, and --v=0.
# kubernetes: 1.29.4
export RESTART_SECONDS=3
NODE_NAME=edge-12
CNI_DIR=/var/lib/rancher/cni
hostname $NODE_NAME
setup_node
setup_credentials
start_control_plane
cp /etc/kubernetes/kubelet.conf /opt/agent.kubeconfig
kubeconfig=--kubeconfig=/opt/agent.kubeconfig
setup_kubelet --v=0 $kubeconfig
mkdir "$MANIFESTS"
has_registered() { this_run_logged 'Successfully registered'; }
reach "the API server is ready" 240 api_ready

# The config comes in time, but into a directory that the runtime does not read.
mv "$CNI_DIR/10-lab.conflist" /root/05-mesh.conflist
mkdir -p /etc/cni/net.d
record second-cni-misplaced
systemctl start kubelet
reach "the Node is registered" 90 has_registered
run_as mesh-agent cp /root/05-mesh.conflist /etc/cni/net.d/
sleep 12
stop_recording
expect warnings cni-config-late
expect finding cni-config-late file=/etc/cni/net.d/05-mesh.conflist "directory=$CNI_DIR" process=mesh-agent ongoing=true
cp /root/05-mesh.conflist "$CNI_DIR"

# The certificate is inside the kubeconfig, and from tomorrow.
reset_node
client_certificate /root/node.pem '+1 day' '+30 days'
data=$(base64 -w0 /root/node.pem)
kubeconfig_with "client-certificate-data: $data, client-key-data: $data" >/opt/future.kubeconfig
setup_kubelet --v=0 --kubeconfig=/opt/future.kubeconfig
record second-certificate-early
systemctl start kubelet
reach "the kubelet is refused" 90 this_run_logged 'Unable to register'
sleep 6
stop_recording
expect warnings certificate-not-valid
expect finding certificate-not-valid file=/opt/future.kubeconfig state=not_yet_valid ongoing=true

# The host has its long name, and the credentials its short one.
reset_node
hostname edge-12.example.net
setup_kubelet --v=0 $kubeconfig
record second-name-refused
systemctl start kubelet
reach "the name is refused" 90 this_run_logged 'Unable to register'
sleep 7
stop_recording
expect warnings registration-slow
expect finding registration-slow reason=name_refused node=edge-12.example.net identity=edge-12

reset_node
hostname $NODE_NAME
ip route del default
record second-no-route
systemctl start kubelet
reach "the kubelet finds no address" 90 this_run_logged 'Failed to set some node status'
sleep 6
ip route add default dev eth0
stop_recording
expect warnings node-network-missing
expect finding node-network-missing reason=no_route ongoing=false
