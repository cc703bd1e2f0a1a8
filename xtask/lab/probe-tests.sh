# The first process of a guest that only runs the probe tests.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin KSTRACE_TEST_PROGRAMS=/lab
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
busybox ip link set lo up
uname -srvm
/lab/probes --ignored --test-threads=1 --color=never
echo "the probe tests exited with $?"
busybox poweroff -f
