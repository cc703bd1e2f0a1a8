# From Ready to the first pods: a healthy node, one with five delays, and serial pulls with no API to ask.
setup_node
setup_credentials
start_control_plane
REGISTRY=127.0.0.1:5000
TAINT=node.example.com/agent-not-ready
cat >/srv/registry.yml <<YAML
{version: 0.1, log: {level: error}, storage: {filesystem: {rootdirectory: /srv/registry}}, http: {addr: "$REGISTRY"}}
YAML
start_registry() {
  systemd-run -q --collect -u lab-registry docker-registry serve /srv/registry.yml
  reach "the registry is up" 60 curl -sf $REGISTRY/v2/
}
# publish NAME: an image that only the registry has, with a layer of its own.
publish() {
  mkdir -p /srv/padding
  head -c 300k /dev/urandom >/srv/padding/"$1"
  import_image "$REGISTRY/$1:1" /bin/busybox "" /srv/padding/"$1"
  ctr -n k8s.io images push --plain-http "$REGISTRY/$1:1" >/dev/null
  ctr -n k8s.io images rm --sync "$REGISTRY/$1:1" >/dev/null
}
# pod NAME IMAGE [JQ to change it]
pod() {
  api POST /api/v1/namespaces/default/pods "$(jq -n --arg name "$1" --arg image "$2" '{metadata: {name: $name}, spec: {
    hostNetwork: true, terminationGracePeriodSeconds: 0, containers: [{name: "app", image: $image, imagePullPolicy: "IfNotPresent"}]}} | '"${3:-.}")" >/dev/null ||
    fail "pod $1 was refused"
}
pod_says() { api GET "/api/v1/namespaces/default/pods/$1" | jq -c .status | grep -qE "$2"; }
is_ready() { api GET "/api/v1/namespaces/default/pods/$1" | jq -e '.status.conditions[] | select(.type == "Ready" and .status == "True")'; }
lift_taint() { api PATCH "/api/v1/nodes/$NODE_NAME?fieldManager=agent" '{"spec": {"taints": null}, "metadata": {"labels": {"agent": "up"}}}' >/dev/null; }
afresh() {
  reset_node
  api DELETE /api/v1/namespaces/default/pods >/dev/null
  fresh_kubelet "$@"
}

start_registry
for image in app one two three; do publish $image; done
systemctl stop lab-registry
reach "the API server is ready" 300 api_ready
systemd-run -q -u lab-scheduler /k8s/kube-scheduler --kubeconfig=/etc/kubernetes/admin.conf --leader-elect=false --secure-port=0
wait_for 60 api POST /api/v1/namespaces/default/serviceaccounts '{"metadata": {"name": "default"}, "automountServiceAccountToken": false}'

# The scenario plays the DaemonSet's controller, and its agent.
afresh --kubeconfig=/etc/kubernetes/kubelet.conf --register-with-taints=$TAINT=true:NoSchedule
pod agent localhost/pause:1 '.spec.nodeName = "node1" | .spec.tolerations = [{operator: "Exists"}] |
  .metadata.ownerReferences = [{apiVersion: "apps/v1", kind: "DaemonSet", name: "agent", uid: "1"}]'
pod web localhost/pause:1
record workloads-healthy
systemctl start kubelet
reach "the agent runs" 120 is_ready agent
reach "the node is Ready" 60 node_ready
lift_taint
reach "the pod runs" 120 is_ready web
stop_recording
expect warnings
expect run node_ready schedulable
expect verdict Pod web ran
expect pulls

afresh --kubeconfig=/etc/kubernetes/kubelet.conf --register-with-taints=$TAINT=true:NoSchedule
pod web $REGISTRY/app:1 '.spec.volumes = [{name: "cfg", configMap: {name: "web-config"}}] |
  .spec.containers[0].volumeMounts = [{name: "cfg", mountPath: "/cfg"}] |
  .spec.containers[0].readinessProbe = {exec: {command: ["busybox", "true"]}, initialDelaySeconds: 8, periodSeconds: 1, timeoutSeconds: 5} |
  .spec.initContainers = [{name: "migrate", image: "localhost/pause:1", imagePullPolicy: "Never", command: ["busybox", "sleep", "12"]}]'
record workload-late
systemctl start kubelet
reach "the node is Ready" 120 node_ready
ready=$(now)
sleep 12
lift_taint
lifted=$(now)
sleep 9
api POST /api/v1/namespaces/default/configmaps '{"metadata": {"name": "web-config"}}' >/dev/null
reach "the pull has failed" 120 pod_says web 'ErrImagePull|ImagePullBackOff'
start_registry
reach "the pod runs" 120 is_ready web
stop_recording
expect warnings workload-stuck
expect path $TAINT volume+cfg migrate ErrImagePull pull+of+$REGISTRY/app
expect near $TAINT "$(seconds_between "$ready" "$lifted")"
expect near cfg "$(seconds_between "$lifted" "$(born_at "$(echo /var/log/pods/default_web_*)")")"
expect near migrate 12
expect why web-config connection+refused

afresh --kubeconfig=/etc/kubernetes/kubelet.conf
systemctl set-property --runtime lab-registry CPUQuota=3%
for image in one two three; do pod $image $REGISTRY/$image:1 '.spec.nodeName = "node1"'; done
pod cached localhost/pause:1 '.spec.nodeName = "node1"'
record serial-pulls --no-api
systemctl start kubelet
for image in one two three; do reach "$image runs" 200 is_ready $image; done
stop_recording
expect pulls one three two
expect path behind pull+of
expect finding image-pull-slow says=one+at+a+time
expect warnings
