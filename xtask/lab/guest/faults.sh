# Ways to break a node.

# unit NAME LINE...: writes a unit.
unit() {
  local file=/etc/systemd/system/$1
  shift
  mkdir -p "${file%/*}"
  printf '%s\n' "$@" >"$file"
  systemctl daemon-reload
}

# kubelet_drop_in [LINE...]: replaces the kubelet unit's one drop-in.
kubelet_drop_in() { unit kubelet.service.d/50-site.conf "$@"; }

# slow_unit NAME SECONDS [LINE of its Unit section...]
slow_unit() { unit "$1" '[Unit]' "${@:3}" '[Service]' Type=oneshot "ExecStart=sleep $2"; }

# unit_time UNIT PROPERTY: one of its timestamps, in seconds since boot.
unit_time() { awk -v us="$(systemctl show -P "$2TimestampMonotonic" "$1")" 'BEGIN { printf "%.3f", us / 1e6 }'; }
started_at() { unit_time kubelet ExecMainStart; }
has_restarted() { [ "$(systemctl show -P NRestarts kubelet)" -ge "$1" ] && is_between_runs; }
is_between_runs() { [ "$(systemctl show -P SubState kubelet)" = auto-restart ]; }

# restart_loop CURE...: lets the kubelet fail twice, cures it, and sets $loop_cost.
restart_loop() {
  local first
  systemctl start kubelet
  first=$(started_at)
  reach "the kubelet has failed twice" 90 has_restarted 1
  "$@"
  reach "the kubelet stays up" 90 this_run_logged 'main sync loop'
  # shellcheck disable=SC2034 # the scenarios read it
  loop_cost=$(seconds_between "$first" "$(started_at)")
}

# run_as NAME PROGRAM ARGUMENT...: runs it under another name.
run_as() {
  mkdir -p /run/aliases
  ln -sf "$(command -v "$2")" "/run/aliases/$1"
  (exec -a "$2" "/run/aliases/$1" "${@:3}")
}

# hang_mount DIR SOURCE: mounts a FUSE filesystem that no server answers, until revive_mount.
hang_mount() {
  modprobe fuse
  mkdir -p "$1"
  # shellcheck disable=SC2016 # the inner shell expands them
  systemd-run -q -u lab-fuse -p Type=forking bash -c \
    'exec 7<>/dev/fuse; mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 "$1" "$0"; sleep infinity &' "$1" "$2"
}
revive_mount() {
  systemctl stop lab-fuse
  umount -lc "$1"
}
is_hung() { grep -qs fuse "/proc/$1"/task/*/stack; }

# pod_with_volume NAME PATH
pod_with_volume() {
  static_pod "$1"
  echo "    volumeMounts: [{name: data, mountPath: /data}]"
  echo "  volumes: [{name: data, hostPath: {path: $2, type: Directory}}]"
}

# step_clock SECONDS [NAME of the program that does it]
step_clock() { run_as "${2:-date}" date -s "@$(awk -v now="$EPOCHREALTIME" -v by="$1" 'BEGIN { printf "%.3f", now + by }')" >/dev/null; }
