//! The boot clock, and the wall clock's place on it.

use rustix::time::{ClockId, clock_gettime};

use crate::event::{ClockAnchor, Nanos, SECOND, TIME_LIMIT};

fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    nanos(time.tv_sec, time.tv_nsec)
}

pub fn nanos(seconds: i64, nanoseconds: i64) -> Nanos {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}

pub fn now() -> Nanos {
    read(ClockId::Boottime)
}

pub fn thread_cpu() -> Nanos {
    read(ClockId::ThreadCPUTime)
}

pub fn anchor() -> ClockAnchor {
    // Being preempted between the reads would look like a step of the clock.
    let attempt = || {
        let (boot_ns, monotonic_ns, unix_ns) =
            (now(), read(ClockId::Monotonic), read(ClockId::Realtime));
        (now() - boot_ns, ClockAnchor { boot_ns, monotonic_ns, unix_ns })
    };
    let (first, second) = (attempt(), attempt());
    if first.0 < second.0 { first.1 } else { second.1 }
}

/// Where a past wall time falls on the boot clock. It is off by any step since then.
pub fn from_wall(unix_ns: Nanos) -> Nanos {
    let anchor = anchor();
    let age = anchor.unix_ns.saturating_sub(unix_ns).clamp(0, TIME_LIMIT);
    anchor.boot_ns - age
}
