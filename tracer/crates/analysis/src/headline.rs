//! The verdict as a sentence.

use events::{Nanos, SECOND};

use crate::{
    finding::Finding,
    model::{Goal, Run, Timeline},
    path::{CriticalPath, WorkloadPath},
    text::{self, duration, plural},
    verdict::{Cause, NOTABLE, State, Verdict},
};

pub fn of(
    verdict: &Verdict<'_>,
    timeline: &Timeline<'_>,
    path: &CriticalPath<'_>,
    findings: &[Finding<'_>],
) -> String {
    let told = verdict.outage.and_then(|(_, index)| index);
    let cause = verdict.cause.filter(|cause| match cause {
        Cause::Later(index) | Cause::Beside(index) => Some(*index) != told,
        _ => true,
    });
    let why = cause.map(|cause| format!("; {}", why(cause, path, findings))).unwrap_or_default();
    // A cause that is over does not say why the start still has not ended.
    let is_over = matches!(cause, Some(Cause::OnPath(index) | Cause::Beside(index)) if !findings[index].ongoing);
    let last = path.segments.last().filter(|last| {
        is_over && path.reached.is_none() && last.wait().is_some() && last.end_ns == timeline.end_ns
    });
    let now = last.map(|last| format!("; now waiting for {}", last.label())).unwrap_or_default();
    let start = format!(
        "{}{why}{now}{}.",
        state(verdict.state, timeline, path),
        if verdict.is_rebuilt { " (rebuilt after the fact)" } else { "" }
    );
    let Some((outage, index)) = verdict.outage else { return start };
    let because =
        index.map(|index| format!(", because {}", findings[index].cause)).unwrap_or_default();
    let down = if timeline.runs.iter().all(Run::is_standalone) { "Down" } else { "Not Ready" };
    let took = duration(outage.span.len());
    if outage.is_over {
        format!("Recovered. {down} for {took}{because}. Before that: {start}")
    } else {
        format!("{down} for the last {took}{because}. Before that: {start}")
    }
}

/// Goes on from the start to the pod that was last to run.
pub fn with_workloads(start: String, path: &WorkloadPath<'_>, findings: &[Finding<'_>]) -> String {
    let took = duration(path.duration_ns());
    let what = match (path.last_pod, path.is_open) {
        _ if path.duration_ns() < SECOND => return start,
        (Some(pod), false) => format!("Pod {pod} ran {took} later"),
        (Some(pod), true) => format!("Pod {pod} is still not up {took} later"),
        (None, false) => format!("It was schedulable {took} later"),
        (None, true) => format!("It is still not schedulable {took} later"),
    };
    let claimants = path.segments.iter().filter_map(|segment| Some(&findings[segment.finding?]));
    let costliest = claimants
        .filter(|it| it.is_warning())
        .max_by_key(|it| (path.is_open && it.ongoing, it.on_path_ns));
    let longest = path
        .segments
        .iter()
        .filter(|it| it.wait().is_some() && it.duration_ns() >= NOTABLE)
        .max_by_key(|it| it.duration_ns());
    let why = match (costliest, longest) {
        (Some(finding), _) => format!(", because {}", finding.cause),
        (None, Some(wait)) => {
            format!("; the longest wait was {}, for {}", duration(wait.duration_ns()), wait.label())
        }
        (None, None) => String::new(),
    };
    format!("{start} {what}{why}.")
}

fn state(state: State, timeline: &Timeline<'_>, path: &CriticalPath<'_>) -> String {
    let after = |at_ns: Nanos| {
        let since_boot = path.is_boot.then(|| format!(" ({} after boot)", duration(at_ns)));
        duration(at_ns - timeline.origin_ns()) + &since_boot.unwrap_or_default()
    };
    let so_far = after(timeline.end_ns);
    match state {
        State::NoKubelet if timeline.trace.import().is_some() => {
            "No kubelet ran in this log".to_owned()
        }
        State::NoKubelet => "No kubelet has run during this recording".to_owned(),
        State::Unseen(up_ns) => {
            format!("The start was not seen: the kubelet had been up for {}", duration(up_ns))
        }
        State::Reached(Goal::NodeReady, at_ns) => format!("Ready after {}", after(at_ns)),
        State::Reached(Goal::Registered, at_ns) if !timeline.would_show_no_network() => {
            format!("Registered after {}, but the log is too short to show Ready", after(at_ns))
        }
        State::Reached(Goal::Registered, at_ns) => {
            format!("Registered after {}, with nothing seen to keep it from Ready", after(at_ns))
        }
        State::Reached(Goal::PodsStarted(pods), at_ns) => {
            format!("{} started after {}", plural(pods, "static pod"), after(at_ns))
        }
        State::Reached(Goal::Healthy, at_ns) => {
            format!("The kubelet was up after {}", after(at_ns))
        }
        State::Exited(exit, at_ns) => {
            format!("The kubelet {} after {}", text::exit(exit), after(at_ns))
        }
        State::Looping => format!("The kubelet is in a crash loop after {so_far}"),
        State::NotReady => format!("Not Ready after {so_far}"),
        State::NotSeenReady => format!("Not seen to be Ready after {so_far}"),
        State::PodsDown(pods) => {
            format!("{} not started after {so_far}", plural(pods, "static pod"))
        }
        State::Starting => format!("The kubelet is still starting after {so_far}"),
    }
}

fn why(cause: Cause, path: &CriticalPath<'_>, findings: &[Finding<'_>]) -> String {
    match cause {
        Cause::OnPath(index) if findings[index].on_path_ns >= SECOND => {
            format!(
                "{} were lost because {}",
                duration(
                    findings[index].on_path_ns.min(
                        findings[index]
                            .lost_ns()
                            .filter(|_| findings[index].stopped_ns > 0)
                            .unwrap_or(Nanos::MAX)
                    )
                ),
                findings[index].cause
            )
        }
        Cause::Beside(index) if path.reached.is_some() => {
            format!("apart from that, {}", findings[index].cause)
        }
        Cause::OnPath(index) | Cause::Beside(index) => findings[index].cause.clone(),
        Cause::Later(index) => format!("later, {}", findings[index].cause),
        Cause::Waiting(index) => format!("waiting for {}", path.segments[index].label()),
        Cause::LongestWait(index) => {
            let longest = &path.segments[index];
            format!(
                "the longest wait was {}, for {}",
                duration(longest.duration_ns()),
                longest.label()
            )
        }
        Cause::Unexplained(span_ns) => format!("{} are unexplained", duration(span_ns)),
    }
}
