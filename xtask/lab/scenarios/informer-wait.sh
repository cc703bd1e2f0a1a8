# The API server is down, as it is before its own static pod starts. 1.21.0 waits for its node
# informer at each step of starting a pod; 1.21.2 does not.
# kubernetes: 1.21.0 1.21.2
setup_node
setup_credentials
setup_kubelet --kubeconfig=/etc/kubernetes/kubelet.conf
move_in_manifests web
version=$(kubelet_version)
record "informer-wait-$version" --until pod/web --timeout 4m
systemctl start kubelet
await_recording
expect pod web written read admitted sandbox started
if [ "$version" = 1.21.0 ]; then
  expect warnings node-informer-wait
  expect finding node-informer-wait version=v1.21.0
  expect path informer
else
  expect warnings
fi
