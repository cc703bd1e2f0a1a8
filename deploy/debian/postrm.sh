#!/bin/sh
set -e
case $1 in
remove | purge)
  deb-systemd-helper purge kstrace.service >/dev/null || true
  [ ! -d /run/systemd/system ] || systemctl daemon-reload || true
  ;;
esac
if [ "$1" = purge ]; then
  rm -f /var/lib/kstrace/boot-[0-9]*.kst
  rmdir /var/lib/kstrace 2>/dev/null || true
fi
