# Builds the guest's root disk, kernel and initrd into the directory $1. $2 is the kernel: 6.1 or 6.12. Runs as root.
set -euo pipefail
out=$1
root=$(mktemp -d /var/tmp/kstrace-root.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

kernel=linux-image-cloud-amd64 options=()
if [ "$2" != 6.1 ]; then
  kernel+=/bookworm-backports
  options=(--setup-hook="echo 'deb http://deb.debian.org/debian bookworm-backports main' >>$root/etc/apt/sources.list")
fi
packages=(
  "$kernel" systemd systemd-sysv udev dbus kmod procps
  containerd runc etcd-server containernetworking-plugins iproute2 iptables conntrack
  cloud-init docker-registry
  bpftrace curl jq tmux busybox-static openssl
)
mmdebstrap --variant=minbase --include="${packages[*]}" "${options[@]}" \
  --keyring=/usr/share/keyrings/debian-archive-keyring.gpg bookworm "$root"

cp "$root"/boot/vmlinuz-* "$out/vmlinuz"
cp "$root"/boot/initrd.img-* "$out/initrd"
chroot "$root" systemctl --quiet disable etcd containerd docker-registry apt-daily.timer apt-daily-upgrade.timer
touch "$root/etc/cloud/cloud-init.disabled"
echo node1 >"$root/etc/hostname"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
mkdir "$root"/{lab,out,k8s}
printf '%s\n' '/dev/vdb /k8s ext4 ro' '/dev/vdc /lab ext4 defaults' >"$root/etc/fstab"

cat >"$root/etc/systemd/system/scenario.service" <<'UNIT'
[Service]
KillMode=process
Environment=PATH=/lab/bin:/k8s:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
ExecStart=bash /lab/guest/main.sh
[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl --quiet enable scenario

mke2fs -q -t ext4 -d "$root" "$out/root.img" 8G >/dev/null
chown -R --reference="$out" "$out"
