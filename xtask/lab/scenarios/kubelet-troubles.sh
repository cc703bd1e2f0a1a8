# A config that the kubelet refuses, a kubelet that is frozen, and a plain restart.
setup_node
setup_kubelet
move_in_manifests web
sed -i 's/kind: KubeletConfiguration/kind: KubeletConfig/' "$KUBELET_CONFIG"

record config-refused
systemctl start kubelet
first=$(started_at)
reach "the kubelet has failed" 60 kubelet_logged 'command failed'
sed -i 's/kind: KubeletConfig/&uration/; $a fileCheckFrequncy: 5s' "$KUBELET_CONFIG"
reach "web has started" 120 pod_started web
stop_recording
expect warnings config-invalid kubelet-restart-loop
expect finding kubelet-restart-loop caused_by=config-invalid lost=0
expect finding config-invalid line=2 ongoing=false "lost=$(seconds_between "$first" "$(started_at)")"
expect finding config-invalid line=7 severity=warning says=fileCheckFrequency

setup_kubelet
record standalone-restart
systemctl restart kubelet
sleep 40
stop_recording
expect warnings
expect pod web inherited=true
expect unexplained 0.05

reset_kubelet
move_in_manifests web
record kubelet-frozen --until pod/web --timeout 3m
systemctl start kubelet
reach "the kubelet is healthy" 120 kubelet_healthy
systemctl kill --kill-whom=main -s STOP kubelet
sleep 15
systemctl kill --kill-whom=main -s CONT kubelet
await_recording
expect warnings
expect segment stopped 15

# Where a form's fate is in doubt, the kubelet decides, and lint must agree. No pod is admitted.
reset_kubelet
mkdir "$MANIFESTS"
form() { static_pod "$1" | sed 's/^spec:/&\n  nodeSelector: {no-such: label}/' | sed "$2" >"$MANIFESTS/$1"; }
json() { printf '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "%s"},\n\t"spec": {"nodeSelector": {"a": "b"}, "containers": [{"name": "c", "image": "i"}]%s}}\n' "$1" "${2:-}"; }
form plain ''
form crlf 's/$/\r/'
form bom '1s/^/\xef\xbb\xbf/'
form bom-comment '1s/^/\xef\xbb\xbf# note\n/'
form capital-kind 's/^kind/Kind/'
form capital-metadata 's/^metadata/Metadata/'
form capital-name 's/name: capital-name/name: Capital/'
form tab-indent 's/^  hostNetwork/\thostNetwork/'
form tab-after-colon 's/hostNetwork: /hostNetwork:\t/'
form trailing-tab 's/Never$/&\t/'
form repeated-key '$ a\    image: other'
form second-document '$ a---\nkind: ['
form empty-first-document '1i---\n---'
form yes-as-bool 's/hostNetwork: true/hostNetwork: yes/'
form quoted-bool 's/hostNetwork: true/hostNetwork: "true"/'
form number-as-text '$ a\    args: [80]'
form date-as-text '$ a\    args: [2026-01-02, 1:30]'
form whole-float 's/Seconds: 1/Seconds: 1.0/'
form unindented-flow '$ a\    args: [\n    a,\n    ]'
form unindented-quote '$ a\    workingDir: "/a\n    b"'
form latin1-comment '1i# caf\xe9'
form service-account 's/^spec:/&\n  serviceAccountName: a/'
form merge-key 's/^  hostNetwork: true/  <<: {hostNetwork: true}/'
form utf16 '' && iconv -t UTF-16 -o "$MANIFESTS/utf16" "$MANIFESTS/utf16"
json json >"$MANIFESTS/json"
{ printf '\xef\xbb\xbf'; json json-bom; } >"$MANIFESTS/json-bom"
json json-comma , >"$MANIFESTS/json-comma"
{ json json-comment; echo '# note'; } >"$MANIFESTS/json-comment"
json flow-yaml | tr -d '"' >"$MANIFESTS/flow-yaml"
systemctl start kubelet
reach "the kubelet has read them" 120 kubelet_logged 'manifests/tab-indent'
sleep 3
journalctl -b -u kubelet -o cat | sed -nE "s#.*Could not process manifest file.* path=\"$MANIFESTS/([^\"]*)\".*#\1#p" >forms.refused
cp -r "$MANIFESTS" forms
for file in "$MANIFESTS"/*; do grep -qx "${file##*/}" forms.refused || echo "$file"; done >forms.accepted
kstrace lint --json "$MANIFESTS" | jq -r '.pods[].file' | sort | diff <(sort forms.accepted) - ||
  fail "lint and the kubelet disagree"
