//! The verdict as a sentence.

use events::{Nanos, SECOND};

use crate::{
    finding::Finding,
    model::{Goal, Run, Timeline},
    path::CriticalPath,
    text::{self, duration, plural},
    verdict::{Cause, State, Verdict},
};

pub fn of(
    verdict: &Verdict<'_>,
    timeline: &Timeline<'_>,
    path: &CriticalPath<'_>,
    findings: &[Finding<'_>],
) -> String {
    let told = verdict.outage.and_then(|(_, index)| index);
    let cause = verdict.cause.filter(|cause| !matches!(cause, Cause::Later(index) | Cause::Beside(index) if Some(*index) == told));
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

fn state(state: State, timeline: &Timeline<'_>, path: &CriticalPath<'_>) -> String {
    let after = |at_ns: Nanos| {
        let since_boot = path.is_boot.then(|| format!(" ({} after boot)", duration(at_ns)));
        duration(at_ns - timeline.origin_ns()) + &since_boot.unwrap_or_default()
    };
    let so_far = after(timeline.end_ns);
    match state {
        State::NoKubelet => "No kubelet has run during this recording".to_owned(),
        State::Unseen(up_ns) => {
            format!("The start was not seen: the kubelet had been up for {}", duration(up_ns))
        }
        State::Reached(Goal::NodeReady, at_ns) => format!("Ready after {}", after(at_ns)),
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
