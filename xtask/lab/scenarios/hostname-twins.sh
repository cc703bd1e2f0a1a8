# Renames of the host that do no harm.
setup_node
setup_kubelet
move_in_manifests web
# A pod off the host's network has a UTS namespace of its own, which the runtime names.
sed -i '/hostNetwork/d' "$MANIFESTS/web.yaml"
record hostname-in-time
busybox hostname Worker-7
systemctl start kubelet
reach "web has started" 120 pod_started web
stop_recording
expect warnings
expect run node_name=worker-7 hostname_read

reset_kubelet
setup_kubelet --hostname-override=fixed
record hostname-overridden
systemctl start kubelet
reach "the kubelet is healthy" 120 kubelet_healthy
busybox hostname renamed
stop_recording
expect warnings
expect run node_name=fixed '!hostname_read'
