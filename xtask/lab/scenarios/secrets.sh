# Random secrets in each place that kstrace quotes. No output may hold one, and the causes must stay.
setup_node
setup_credentials
# secret LENGTH ALPHABET: prints a new one, and notes it.
secret() { tr -dc "$2" </dev/urandom 2>/dev/null | head -c "$1" | tee -a /srv/secrets; echo >>/srv/secrets; }
word() { secret 10 a-z; }
blob() { secret 40 A-Za-z0-9; }
token=$(word)
sed -i "s/kubelet-CANARY/$token/" /etc/kubernetes/kubelet.conf
echo "FROM_FILE=$(word)" >/etc/site.env
cat >/usr/local/bin/prepare <<SCRIPT
#!/bin/sh
echo "error: cannot log in as \$FROM_UNIT or \$FROM_FILE"
echo "error: password=$(word) {\"api_key\": \"$(word)\"} Authorization: Bearer $(blob)"
echo "error: join with $(secret 6 a-z0-9).$(secret 16 a-z0-9) or $(blob)"
sh -c 'sleep 3; true' --token $(word) "https://admin:$(word)@192.0.2.9/a?sig=$(word)" $(secret 24 A-Za-z0-9)
curl -sS -m 4 -u admin:$(word) -H "X-Auth-Token: $(word)" http://192.0.2.9/config
SCRIPT
chmod +x /usr/local/bin/prepare

fresh_kubelet --kubeconfig=/etc/kubernetes/kubelet.conf
unit prepare.service '[Service]' Type=oneshot "Environment=FROM_UNIT=$(word)" EnvironmentFile=/etc/site.env \
  "ExecStart=/usr/local/bin/prepare --client-secret=$(word)"
kubelet_drop_in '[Unit]' {Wants,After}=prepare.service
# shellcheck disable=SC2016 # the container expands it
POD_EXTRA="env: [{name: GREETING, value: $(word)}]" host_pod teller /usr/bin/dash -c 'echo "fatal: no database for $GREETING or $0"; exit 3' \
  "$token" >"$MANIFESTS/teller.yaml"
POD_EXTRA="env: [{name: GREETING, value: $(word)}]" host_pod absent /no/such/program "--password=$(word)" >/srv/absent.yaml
record secrets
systemctl start kubelet
reach "a container is in back-off" 200 kubelet_logged 'CrashLoopBackOff.*teller'
# Of two pods that fail, the earlier is the first cause.
mv /srv/absent.yaml "$MANIFESTS"
reach "the other is in back-off" 200 kubelet_logged 'CrashLoopBackOff.*absent'
sleep 3
stop_recording
expect warnings blocked-before-kubelet container-crash-loop static-pod-stuck
expect cause 'no+database'
expect why 'no+such+file'

kstrace why >output.why-now
kstrace report secrets.kst >output.report
for format in json html perfetto prometheus; do kstrace export secrets.kst --format $format -o output.$format; done
kstrace export secrets.kst --format otlp --otlp-quotes -o output.otlp
grep -q 'cannot log in as' output.json || fail "the unit was not quoted"
journalctl -b >/srv/journal
say "$(wc -l </srv/secrets) secrets were planted, and the journal holds $(grep -oFf /srv/secrets /srv/journal | sort -u | wc -l)"
! grep -aoFf /srv/secrets output.* || fail "a secret was kept"
