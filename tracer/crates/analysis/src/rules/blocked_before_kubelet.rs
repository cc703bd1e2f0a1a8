//! A unit that the kubelet is ordered after is slow, or one that it requires has failed.

use events::{Nanos, SECOND};

use super::{Finding, Severity, WARNING_DELAY, rule, subjects};
use crate::{
    model::{Timeline, prelude::Wait},
    text::duration,
};

rule!("blocked-before-kubelet", Systemd);

/// Every boot waits for these, and for longer on a slower machine.
const USUAL_UNITS: [&str; 8] = [
    "systemd-udev",
    "systemd-journal",
    "systemd-tmpfiles",
    "systemd-modules",
    "containerd.",
    "crio.",
    "docker.",
    "dev-",
];
const LONGEST_USUAL: Nanos = 30 * SECOND;

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    let waits = &timeline.prelude.waits;
    waits
        .iter()
        .enumerate()
        .filter_map(|(index, wait)| judge(timeline, wait, &waits[index + 1..]))
        .collect()
}

/// `through` are the units between it and the kubelet.
fn judge<'a>(
    timeline: &Timeline<'a>,
    wait: &Wait<'a>,
    through: &[Wait<'a>],
) -> Option<Finding<'a>> {
    let ((own_event, own), _) = timeline.prelude.kubelet?;
    let (name, kubelet, took_ns) = (&wait.unit.name, &own.name, wait.to_ns - wait.from_ns);
    if took_ns < WARNING_DELAY && !(wait.is_fatal && wait.is_pending) {
        return None;
    }
    // The time that the kernel and systemd took to get going is a measure of the machine's speed.
    let speed_ns =
        timeline.host.boot.and_then(|(_, boot)| boot.loaded_ns).unwrap_or(0).min(LONGEST_USUAL);
    let is_usual = !wait.is_fatal
        && !wait.unit.has_failed()
        && took_ns <= speed_ns
        && USUAL_UNITS.iter().any(|usual| name.starts_with(usual));
    let between: Vec<&str> = through.iter().rev().map(|wait| &*wait.unit.name).take(4).collect();
    let via = if between.is_empty() {
        String::new()
    } else {
        format!(" (through {})", between.join(", "))
    };
    let took = duration(took_ns);
    let (cause, what) = match (wait.is_fatal, wait.is_pending, wait.unit.has_failed()) {
        (true, ..) => (
            format!("{name}, which {kubelet} requires, failed"),
            format!("requires {name}, which failed, so it was not started for {took}"),
        ),
        (_, true, _) => (
            format!("{kubelet} is waiting for {name}"),
            format!("is ordered after {name}{via}, which has been starting for {took}"),
        ),
        (_, _, true) => (
            format!("{kubelet} waited for {name} to fail"),
            format!("is ordered after {name}{via}, which took {took} to fail"),
        ),
        _ => (
            format!("{kubelet} waited for {name}"),
            format!("is ordered after {name}{via}, which took {took} to start"),
        ),
    };
    Some(Finding {
        severity: match () {
            () if is_usual => Severity::Info,
            () if wait.is_pending && wait.is_fatal => Severity::Error,
            () => Severity::Warning,
        },
        cause,
        summary: format!(
            "{kubelet} {what}{}.",
            if is_usual { ", as is usual at this machine's speed" } else { "" }
        ),
        fix: format!(
            "Find out why with `journalctl -b -u {name}`, or drop the dependency if the kubelet does not need it."
        ),
        lost: Some((wait.from_ns, wait.to_ns)).filter(|_| !is_usual),
        ongoing: wait.is_pending,
        evidence: through.iter().map(|wait| wait.event).chain([wait.event, own_event]).collect(),
        subjects: subjects([("unit", Some(name)), ("state", Some(&wait.unit.state))]),
        ..Finding::default()
    })
}
