# The host is renamed after the kubelet has read its name. Then, on the same control plane, the API
# server loses its readiness, and is held back by one check.
setup_node
setup_credentials
start_control_plane
setup_kubelet --kubeconfig=/etc/kubernetes/kubelet.conf
mkdir "$MANIFESTS"
reach "the API server is ready" 180 api_ready

busybox hostname localhost
record hostname-late
systemctl start kubelet
reach "the kubelet is healthy" 120 kubelet_healthy
hostnamectl set-hostname node1
reach "the name is refused" 60 kubelet_logged 'Unable to register'
refused=$(logged_at 'Unable to register')
sleep 10
systemctl restart kubelet
reach "node1 is Ready" 90 node_ready
stop_recording
expect warnings hostname-changed-after-read registration-slow
expect finding registration-slow caused_by=hostname-changed-after-read
expect finding hostname-changed-after-read old_name=localhost new_name=node1 process=systemd-hostnamed ongoing=false \
  "lost=$(seconds_between "$refused" "$(logged_at 'Successfully registered')")"
expect run node_name=node1 registered node_ready
expect probe kube-apiserver etcd

record readyz-lost
sleep 3
systemctl kill -s STOP lab-etcd
frozen=$(now)
# A settled endpoint is asked once a second, which must fit in the tolerance of 5%.
sleep 25
systemctl kill -s CONT lab-etcd
thawed=$(now)
reach "the API server is ready again" 60 api_ready
stop_recording
expect warnings readyz-check-slow
expect finding readyz-check-slow check=etcd ongoing=false "lost=$(seconds_between "$frozen" "$thawed")"

# No KMS plugin listens on this socket.
cat >/etc/kubernetes/encryption.yaml <<YAML
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [podtemplates]
  providers: [{kms: {apiVersion: v2, name: absent, endpoint: "unix:///run/kms.sock", timeout: 100ms}}, {identity: {}}]
YAML
systemctl kill -s KILL lab-apiserver
systemctl stop lab-apiserver 2>/dev/null
start_api_server --encryption-provider-config=/etc/kubernetes/encryption.yaml
record readyz-held
only_kms_fails() {
  [ "$(curl -sk -H 'Authorization: Bearer admin-CANARY' https://127.0.0.1:6443/readyz | grep -c '^\[-\]')" = 1 ]
}
reach "one check is left" 120 only_kms_fails
sleep 10
stop_recording
expect warnings readyz-check-slow
expect finding readyz-check-slow check=kms-providers ongoing=true
