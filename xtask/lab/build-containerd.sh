# Puts containerd's programs from Debian release $2 into $1/containerd-$2.tar. They need no newer libc than the guest's. Runs as root.
set -euo pipefail
out=$1 release=$2
root=$(mktemp -d /var/tmp/kstrace-root.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# Unstable's index expires in a week, and a mirror can lag by more. Its signature is still checked.
mmdebstrap --variant=extract --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --include=containerd \
  --aptopt='Acquire::Check-Valid-Until "false"' "$release" "$root" http://deb.debian.org/debian
tar cf "$out/containerd-$release.tar" -C "$root/usr/bin" containerd containerd-shim-runc-v2 ctr
chown -R --reference="$out" "$out"
