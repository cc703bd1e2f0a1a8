#!/bin/sh
set -e
# Enabled and not started: there is nothing to record until the next boot.
if [ "$1" = configure ]; then
  if deb-systemd-helper --quiet was-enabled kstrace.service; then
    deb-systemd-helper enable kstrace.service >/dev/null || true
  else
    deb-systemd-helper update-state kstrace.service >/dev/null || true
  fi
  [ ! -d /run/systemd/system ] || systemctl daemon-reload || true
fi
