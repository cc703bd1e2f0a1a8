//! The wall clock steps during the start, backwards or far.

use events::{Nanos, SECOND, START_WINDOW};

use super::{Case, by, comm, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    model::{Timeline, host::Step},
    periods,
    text::duration,
};

rule!("clock-step", Kernel);

/// A smaller step is not worth a line.
const NOTABLE: Nanos = SECOND;
/// Going back makes what was just issued not yet valid, and reorders the runtime's times.
const FAR_BACK: Nanos = 2 * SECOND;
/// Going forward does harm once it outruns a lease.
const FAR_FORWARD: Nanos = periods::LEASE;

fn find<'a>(Case { timeline, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    timeline.host.steps.iter().filter_map(|step| judge(timeline, step)).collect()
}

fn judge<'a>(timeline: &Timeline<'a>, step: &Step<'a>) -> Option<Finding<'a>> {
    let run = timeline.runs.iter().find(|run| {
        (run.exec.at_ns..run.end_ns.min(run.exec.at_ns + START_WINDOW)).contains(&step.at_ns)
    })?;
    let (direction, far) =
        if step.size_ns < 0 { ("backward", FAR_BACK) } else { ("forward", FAR_FORWARD) };
    let size = duration(step.size_ns.abs());
    (step.size_ns.abs() >= NOTABLE).then(|| Finding {
        severity: if step.size_ns.abs() >= far { Severity::Warning } else { Severity::Info },
        cause: format!("the clock stepped {size} {direction} during the start"),
        summary: format!("The wall clock was stepped {size} {direction}{}, {} after the kubelet started.", by(step.maker), duration(step.at_ns - run.exec.at_ns)),
        fix: "Order the kubelet after time-sync.target, and enable the service that waits for it, such as systemd-time-wait-sync or chrony-wait.".to_owned(),
        holds_up: vec![Link::Certificates],
        evidence: step.maker.map(|(event, _)| event).into_iter().chain([step.event]).collect(),
        subjects: subjects([("direction", Some(direction)), ("size_ns", Some(&step.size_ns.abs().to_string())), ("process", comm(step.maker))]),
        ..Finding::default()
    })
}
