//! The path before the kubelet: the kernel, systemd, and the units that the kubelet waited for.

use events::Nanos;

use super::{
    SegmentKind,
    chain::{Chain, PAUSE},
};
use crate::model::{Timeline, prelude::Wait};

/// Targets and sockets take no time, and are not worth a segment each.
const BRIEF: Nanos = PAUSE / 30;

fn awaited(wait: &Wait<'_>) -> String {
    let name = &wait.unit.name;
    match () {
        () if wait.is_fatal => format!("{name}, which is required and failed"),
        () if wait.unit.has_failed() => format!("{name} to fail"),
        () if name.ends_with(".device") => format!("{name} to appear"),
        () => format!("{name} to start"),
    }
}

impl<'t, 'a> Chain<'t, 'a> {
    /// A chain that has reached the first exec, or the end if there was none.
    pub fn through_units(timeline: &'t Timeline<'a>) -> Self {
        let prelude = &timeline.prelude;
        let exec = timeline.first_start().or(timeline.runs.first()).map(|run| run.exec);
        let until_ns = exec.map_or(timeline.end_ns, |exec| exec.at_ns);
        let waits: Vec<&Wait<'a>> =
            prelude.waits.iter().filter(|wait| wait.to_ns - wait.from_ns >= BRIEF).collect();
        let released = prelude.kubelet.and_then(|(unit, at_ns)| Some((unit, at_ns?.min(until_ns))));
        let boot = timeline.host.boot.filter(|_| prelude.is_boot);
        let slow_launch_ns =
            released.map(|(_, at_ns)| at_ns).filter(|at_ns| until_ns - at_ns > PAUSE);
        let Some(start_ns) =
            boot.map(|_| 0).or(waits.first().map(|wait| wait.from_ns)).or(slow_launch_ns)
        else {
            return Self::new(timeline, until_ns);
        };
        let mut chain = Self::new(timeline, start_ns.min(until_ns));
        if let Some((event, boot)) = boot {
            chain.push(
                SegmentKind::Wait,
                "the kernel and initrd",
                boot.userspace_ns.min(until_ns),
                [event],
            );
            chain.push(
                SegmentKind::Wait,
                "systemd to load its units",
                boot.loaded_ns.unwrap_or(0).min(until_ns),
                [event],
            );
        }
        for wait in waits {
            chain.skip_to(wait.from_ns.min(until_ns));
            chain.push(SegmentKind::Wait, &awaited(wait), wait.to_ns.min(until_ns), [wait.event]);
        }
        if let Some(((event, unit), at_ns)) = released {
            chain.skip_to(at_ns);
            chain.push(
                SegmentKind::Wait,
                &format!("{} to run the kubelet", unit.name),
                until_ns,
                [Some(event), exec].into_iter().flatten(),
            );
        }
        chain
    }

    /// A short gap is systemd going from one job to the next, and counts with the next.
    fn skip_to(&mut self, at_ns: Nanos) {
        if at_ns - self.cursor_ns > PAUSE {
            self.push(SegmentKind::Unexplained, "no unit accounts for it", at_ns, []);
        }
    }
}
