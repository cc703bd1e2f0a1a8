# The manifest directory appears just after the kubelet first looked for it, with a manifest
# already inside. No inotify event follows, so the pod waits for the next relist.
setup_node
setup_kubelet
record demo
systemctl start kubelet
reach "the kubelet is healthy" 120 kubelet_healthy
move_in_manifests web
say "web.yaml is written"
reach "web has started" 90 pod_started web
stop_recording
