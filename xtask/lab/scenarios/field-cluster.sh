# The field rules about joining a cluster, and their healthy twins.
export RESTART_SECONDS=4
setup_node
setup_credentials
start_control_plane
kubeconfig=--kubeconfig=/etc/kubernetes/kubelet.conf
setup_kubelet $kubeconfig
mkdir "$MANIFESTS"
has_registered() { this_run_logged 'Successfully registered'; }
take_cni() { mv "$CNI_DIR/10-lab.conflist" /root/; }
give_cni() { run_as install-cni cp /root/10-lab.conflist "$CNI_DIR/"; }

# Refused connects before the API server is up, a config soon after registration, and a certificate
# that is replaced in time.
take_cni
client_certificate "$PKI"/node.pem '-1 hour' '+20 min'
kubeconfig_with "client-certificate: $PKI/node.pem, client-key: $PKI/node.pem" >/etc/kubernetes/certified.conf
setup_kubelet --kubeconfig=/etc/kubernetes/certified.conf
record cluster-twins --until node_ready --timeout 6m
systemctl start kubelet
reach "the Node is registered" 240 has_registered
give_cni
client_certificate "$PKI"/node.pem '-1 hour' '+1 day'
await_recording
expect warnings
reach "the API server is ready" 120 api_ready

reset_node
take_cni
record cni-late --until node_ready --timeout 3m
systemctl start kubelet
reach "the Node is registered" 90 has_registered
sleep 12
give_cni
written=$(now)
await_recording
cost=$(seconds_between "$(logged_at 'Successfully registered')" "$written")
expect warnings cni-config-late
expect finding cni-config-late "file=$CNI_DIR/10-lab.conflist" process=install-cni "lost=$cost" ongoing=false
expect path CNI

rebuild cni-late-rebuilt
expect warnings cni-config-late
expect finding cni-config-late "lost=$cost" rebuilt=true
expect verdict Ready after

reset_node
client_certificate "$PKI"/node.pem '-2 days' '-1 day'
record certificate-expired
systemctl start kubelet
reach "the kubelet is refused" 90 this_run_logged 'Unable to register'
sleep 6
stop_recording
expect warnings certificate-not-valid
expect finding certificate-not-valid "file=$PKI/node.pem" state=expired ongoing=true

reset_node
setup_kubelet $kubeconfig --hostname-override=worker-7
record name-refused
systemctl start kubelet
reach "the name is refused" 90 this_run_logged 'Unable to register'
sleep 7
stop_recording
expect warnings registration-slow
expect finding registration-slow reason=name_refused node=worker-7 identity=node1 ongoing=true

reset_node
allow_bootstrap
setup_kubelet --kubeconfig=/var/lib/kubelet/issued.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap.conf
record csr-pending
systemctl start kubelet
reach "the CSR is pending" 90 csr_pending
sleep 7
stop_recording
expect warnings registration-slow
expect finding registration-slow reason=pending_csr file=/etc/kubernetes/bootstrap.conf

systemctl kill -s KILL kubelet
reset_node
setup_kubelet $kubeconfig --node-ip=192.0.2.77
record node-ip-late
systemctl start kubelet
reach "the kubelet misses its address" 90 this_run_logged 'not found in the host'
sleep 3
ip addr add 192.0.2.77/24 dev eth0
stop_recording
expect warnings node-network-missing
expect finding node-network-missing reason=node_ip_absent address=192.0.2.77 ongoing=false

# The dummy link swallows what is sent to this server.
reset_node
setup_kubelet $kubeconfig
printf '%s\n' 'nameserver 192.0.2.53' 'options timeout:3 attempts:1' >/etc/resolv.conf
record lookup-hangs --until node_ready --timeout 3m
systemctl start kubelet
await_recording
expect warnings node-network-missing
expect finding node-network-missing reason=lookup_hangs server=192.0.2.53:53 node=node1
