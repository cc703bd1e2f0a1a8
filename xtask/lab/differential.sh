# Has a kubelet read each mutated file. Each line of `refused` is a file that it refused, and its words.
setup_node
tar xf /lab/bin/mutations.tar -C /srv
MANIFESTS=/srv/pods
# The files are read in order, so this one's refusal marks the end.
echo : >$MANIFESTS/last
setup_kubelet
kubelet --config="$KUBELET_CONFIG" --max-pods=1 --file-check-frequency=1h 2>/srv/log &
reach "the manifests are read" 600 grep -q "$MANIFESTS/last" /srv/log
kill -KILL $!
# An error of several lines is joined to its message.
perl -0ne 'for (split /\n(?=[EIW]\d{4} )/) { tr/\n/ /; print "$2 $1\n" if m{process manifest file" err=(.*) path="/srv/(pods/\d+.yaml)"} }' /srv/log >refused

for config in /srv/configs/*; do
  rm -rf /srv/root
  kubelet --config="$config" --root-dir=/srv/root 2>/srv/log &
  # Its last checks come as it starts its managers.
  while kill -0 $! 2>/dev/null && ! grep -q 'Starting Kubelet Plugin Manager' /srv/log; do sleep 0.2; done
  grep -q 'Starting Kubelet Plugin Manager' /srv/log || echo "${config#/srv/} $(grep -E '^(E|panic)' /srv/log | tail -1)" >>refused
  kill -KILL $! 2>/dev/null
  wait $! 2>/dev/null
done
true
