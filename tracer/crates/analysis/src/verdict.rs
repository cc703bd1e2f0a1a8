//! The node's state now, and the cause that cost most on the path.

use std::cmp::Reverse;

use events::{Exit, Nanos, SECOND, Source};

use crate::{
    finding::{Finding, Severity},
    model::{Goal, Outage, RunStep, Timeline},
    path::{CriticalPath, SegmentKind},
};

/// A shorter segment is not worth a place in the verdict.
pub(crate) const NOTABLE: Nanos = 5 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    NoKubelet,
    /// It had been up for this long when the recording began.
    Unseen(Nanos),
    Reached(Goal, Nanos),
    Exited(Exit, Nanos),
    /// It has failed, and its next run has yet to do better.
    Looping,
    NotReady,
    /// Neither its log nor the API can be read.
    NotSeenReady,
    /// This many static pods are not up.
    PodsDown(usize),
    Starting,
}

/// Indices are into the findings, or into the path's segments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    OnPath(usize),
    /// A warning that did not hold the start up.
    Beside(usize),
    /// A warning about the time after the start.
    Later(usize),
    Waiting(usize),
    LongestWait(usize),
    Unexplained(Nanos),
}

pub struct Verdict<'a> {
    pub state: State,
    pub cause: Option<Cause>,
    /// The last time that the node went down after its start, and the finding that tells why.
    pub outage: Option<(Outage<'a>, Option<usize>)>,
    pub is_rebuilt: bool,
}

impl<'a> Verdict<'a> {
    pub fn of(timeline: &Timeline<'a>, path: &CriticalPath<'a>, findings: &[Finding<'a>]) -> Self {
        let state = state(timeline, path);
        let outage = outages(timeline, path).pop().map(|outage| {
            let overlap =
                |finding: &Finding<'_>| finding.span().map(|lost| lost.within(outage.span).len());
            let during = warnings(findings).filter(|(_, finding)| overlap(finding) > Some(0));
            let nearest = during.min_by_key(|(_, finding)| {
                (!outage.is_over && !finding.ongoing, Reverse(overlap(finding)))
            });
            (outage, nearest.map(|(index, _)| root(findings, index)))
        });
        let is_rebuilt = match timeline.first_start() {
            Some(run) => run.is_rebuilt,
            None => findings.first().is_some_and(|finding| finding.rebuilt),
        };
        let cause = cause(path, findings).or_else(|| longest_wait(path));
        Self { state, cause, outage, is_rebuilt }
    }

    /// The finding that the verdict rests on.
    pub fn finding(&self) -> Option<usize> {
        let of_start = match self.cause {
            Some(Cause::OnPath(index) | Cause::Beside(index) | Cause::Later(index)) => Some(index),
            _ => None,
        };
        self.outage.filter(|(outage, _)| !outage.is_over).and_then(|(_, index)| index).or(of_start)
    }
}

/// Each time that the node was down after it had been up.
pub fn outages<'a>(timeline: &Timeline<'a>, path: &CriticalPath<'a>) -> Vec<Outage<'a>> {
    let was_up = timeline
        .runs
        .first()
        .filter(|_| timeline.first_start().is_none())
        .map(|run| run.exec.at_ns);
    path.reached
        .map(|(_, at_ns)| at_ns)
        .or(was_up)
        .map_or(Vec::new(), |from_ns| timeline.outages(from_ns))
}

fn warnings<'f, 'a>(findings: &'f [Finding<'a>]) -> impl Iterator<Item = (usize, &'f Finding<'a>)> {
    findings.iter().enumerate().filter(|(_, finding)| {
        finding.is_warning() && (!finding.is_about_workloads || finding.on_path_ns > 0)
    })
}

fn root(findings: &[Finding<'_>], index: usize) -> usize {
    std::iter::successors(Some(index), |index| findings[*index].source)
        .take(findings.len())
        .last()
        .unwrap_or(index)
}

fn state(timeline: &Timeline<'_>, path: &CriticalPath<'_>) -> State {
    let Some(run) = timeline.runs.last() else { return State::NoKubelet };
    if timeline.first_start().is_none() {
        return State::Unseen(timeline.start_ns - run.exec.at_ns);
    }
    let down =
        timeline.pods_to_start(timeline.runs.len() - 1).filter(|(_, pod)| pod.up().is_none());
    let can_tell = !run.logs.is_empty()
        || timeline.has_worked(Source::Api)
        || run.at(RunStep::HealthzOk).is_none();
    match (path.reached, run.exit, down.count()) {
        (Some((goal, at_ns)), ..) => State::Reached(goal, at_ns),
        (_, Some((event, exit)), _) => State::Exited(exit, event.at_ns),
        _ if timeline.unresolved_failure().is_some() => State::Looping,
        _ if !run.is_standalone() => {
            if can_tell {
                State::NotReady
            } else {
                State::NotSeenReady
            }
        }
        (.., 0) => State::Starting,
        (.., count) => State::PodsDown(count),
    }
}

/// Of a start that has not ended, what still holds it up comes before what once did.
fn cause(path: &CriticalPath<'_>, findings: &[Finding<'_>]) -> Option<Cause> {
    let is_unfinished = path.reached.is_none();
    let on_path = warnings(findings).filter(|(_, finding)| finding.on_path_ns > 0);
    let costliest = on_path
        .min_by_key(|(_, finding)| Reverse((is_unfinished && finding.ongoing, finding.on_path_ns)));
    let still_holds = warnings(findings).find(|(_, finding)| {
        is_unfinished && finding.ongoing && finding.severity == Severity::Error
    });
    if let Some((index, _)) =
        costliest.filter(|(_, finding)| finding.ongoing || still_holds.is_none())
    {
        return Some(Cause::OnPath(index));
    }
    let came_later = |finding: &Finding<'_>| {
        finding
            .lost
            .zip(path.reached)
            .is_some_and(|((from_ns, _), (_, goal_ns))| from_ns >= goal_ns)
    };
    let (index, finding) = still_holds
        .or_else(|| warnings(findings).min_by_key(|(_, finding)| came_later(finding)))?;
    Some(if came_later(finding) {
        Cause::Later(index)
    } else {
        Cause::Beside(root(findings, index))
    })
}

fn longest_wait(path: &CriticalPath<'_>) -> Option<Cause> {
    let waits =
        path.segments.iter().enumerate().filter(|(_, segment)| segment.kind() == SegmentKind::Wait);
    if let Some((index, _)) = waits
        .clone()
        .next_back()
        .filter(|(index, _)| path.reached.is_none() && index + 1 == path.segments.len())
    {
        return Some(Cause::Waiting(index));
    }
    let unexplained_ns = path.total_ns(SegmentKind::Unexplained);
    match waits.max_by_key(|(_, segment)| segment.duration_ns()) {
        Some((index, longest)) if longest.duration_ns() >= NOTABLE.max(unexplained_ns) => {
            Some(Cause::LongestWait(index))
        }
        _ => (unexplained_ns >= NOTABLE).then_some(Cause::Unexplained(unexplained_ns)),
    }
}
