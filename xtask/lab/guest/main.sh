# The guest's entry point: runs the scenario, hands /out back through a disk, and powers off.
cd /out || exit
# After a reboot, the log goes on where it stopped.
: >>log
shown=$(wc -l <log)
bash -c '. /lab/guest/lib.sh; . /lab/scenario.sh' >>log 2>&1 &
scenario=$!
tail --pid="$scenario" -n "+$((shown + 1))" -s 0.5 -f log >/dev/ttyS1
wait "$scenario"
echo $? >status
journalctl -b -u kubelet -o short-monotonic >kubelet.log
tar cf /dev/vdd .
sync
poweroff -ff
