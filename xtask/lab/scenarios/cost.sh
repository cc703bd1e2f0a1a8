# What a healthy worker's start pays: kstrace's CPU time, with that of its children, against the kubelet's.
setup_node
setup_credentials
start_control_plane
start_scheduler
fresh_kubelet --kubeconfig=/etc/kubernetes/kubelet.conf
pod web localhost/pause:1 '.spec.nodeName = "node1"'

name_case cost-worker
unit lab-recorder.service '[Service]' 'ExecStart=/lab/bin/kstrace record -o /out/cost-worker.kst' StandardError=file:/out/recorder.log
systemctl start lab-recorder
reach "kstrace is recording" 60 grep -q 'kstrace: recording' recorder.log
sleep 3
before=$(cpu_of lab-recorder)
threads_of lab-recorder >threads-before
systemctl start kubelet
reach "the pod runs" 120 compgen -G "/var/log/containers/web_*"
sleep 30
own=$(($(cpu_of lab-recorder) - before)) theirs=$(cpu_of kubelet)
threads_of lab-recorder >threads
systemctl stop lab-recorder
save_journal
expect warnings
expect verdict Ready after
share "a worker's start" $own "$theirs"
