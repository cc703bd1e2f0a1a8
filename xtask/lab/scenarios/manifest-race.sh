# A manifest that lands between the kubelet's listing and its watch, and the two healthy orders.
# Then a manifest that only the kubelet knows to be wrong, and whose secret it quotes.
setup_node

# At -v=3 the kubelet logs each read of a manifest, which gives the true cost.
setup_kubelet --v=3
record manifest-missed
systemctl start kubelet
reach "the kubelet is healthy" 120 kubelet_healthy
move_in_manifests web
written=$(now)
reach "web has started" 90 pod_started web
stop_recording
expect warnings manifest-missed-by-watch
expect finding manifest-missed-by-watch "file=$MANIFESTS/web.yaml" \
  "lost=$(seconds_between "$written" "$(logged_at 'Reading config file')")"
expect pod web written read admitted sandbox started
expect path relist pod+web

reset_kubelet
setup_kubelet
move_in_manifests web
record manifest-in-time
systemctl start kubelet
reach "web has started" 120 pod_started web
static_pod late >"$MANIFESTS/late.yaml"
reach "late has started" 60 pod_started late
stop_recording
expect warnings
expect sources cri log
expect run exec config_read hostname_read manifest_watch healthz_ok
expect pod web written read admitted sandbox started
expect pod late written read admitted sandbox started

record kubelet-refusal
{
  static_pod leaky
  echo '    env: [{name: "PASSWORD=CANARY"}]'
} >"$MANIFESTS/.leaky"
sleep 4
mv "$MANIFESTS/.leaky" "$MANIFESTS/leaky.yaml"
reach "the kubelet has logged the secret" 60 kubelet_logged CANARY
stop_recording
expect warnings config-invalid
expect finding config-invalid "file=$MANIFESTS/leaky.yaml" 'says=env[0].name'
