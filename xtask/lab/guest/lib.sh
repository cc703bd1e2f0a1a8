# What every scenario can use.
set -u
# shellcheck source=guest/node.sh
. /lab/guest/node.sh
# shellcheck source=guest/cluster.sh
. /lab/guest/cluster.sh
# shellcheck source=guest/workloads.sh
. /lab/guest/workloads.sh
# shellcheck source=guest/faults.sh
. /lab/guest/faults.sh
# shellcheck source=guest/boots.sh
. /lab/guest/boots.sh
# shellcheck source=guest/expect.sh
. /lab/guest/expect.sh

# Seconds since boot: kstrace's clock, which no clock step moves.
now() { local up _; read -r up _ </proc/uptime; echo "$up"; }
say() { echo "[$(now)] $*"; }
fail() { say "FAILED: $*"; exit 1; }

# wait_for SECONDS COMMAND...: retries until it succeeds.
wait_for() {
  local up _ deadline
  read -r up _ </proc/uptime
  deadline=$((${up%.*} + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    read -r up _ </proc/uptime
    [ "${up%.*}" -lt "$deadline" ] || return 1
    sleep 0.25
  done
}

# reach WHAT SECONDS COMMAND...: waits for it, or fails the scenario.
reach() {
  local what=$1
  shift
  wait_for "$@" || fail "never reached: $what"
  say "$what"
}

# The scenario runs again from its top after a reboot, and asks has_rebooted.
reboot_guest() {
  say "rebooting"
  echo >>rebooted
  sync
  reboot -ff
}
has_rebooted() { [ -e rebooted ]; }
reboots() { if has_rebooted; then wc -l <rebooted; else echo 0; fi; }
