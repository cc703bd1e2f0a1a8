//! The critical path: one unbroken chain from what the kubelet first waited for to the end of its start.

mod activity;
mod chain;
mod kubelet;
mod registration;
mod silence;
mod units;

use events::{Event, Nanos, Topic, vocabulary};

use self::chain::Chain;
pub use self::registration::REGISTRATION_BACK_OFF;
use super::{Mark, PodStep, Run, RunStep, Timeline};

vocabulary! {
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum SegmentKind {
        /// The kubelet was doing something new all through it.
        Work,
        /// The label names what was awaited, and the evidence ends with the event that ended it.
        Wait,
        Unexplained,
    }
}

pub struct Segment<'a> {
    pub kind: SegmentKind,
    pub label: String,
    pub start_ns: Nanos,
    pub end_ns: Nanos,
    pub evidence: Vec<&'a Event>,
}

impl Segment<'_> {
    pub fn duration_ns(&self) -> Nanos {
        self.end_ns - self.start_ns
    }
}

/// What ends a start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    NodeReady,
    /// A standalone kubelet has started this many static pods.
    PodsStarted(usize),
    /// A standalone kubelet with nothing to start is healthy, and has taken over what was running.
    Healthy,
}

#[derive(Default)]
pub struct CriticalPath<'a> {
    pub segments: Vec<Segment<'a>>,
    /// Absent for a start that failed, or is still going on.
    pub reached: Option<(Goal, Nanos)>,
}

impl<'a> CriticalPath<'a> {
    pub fn of(timeline: &Timeline<'a>) -> Self {
        let runs: Vec<(usize, &Run<'a>)> =
            timeline.runs.iter().enumerate().filter(|(_, run)| run.start_is_known()).collect();
        let mut chain = Chain::through_units(timeline);
        if runs.is_empty() {
            return Self { segments: chain.segments, reached: None };
        }
        let goal = goal(timeline, &runs);
        let end_ns = goal.map_or(timeline.end_ns, |(_, at_ns)| at_ns);
        for (index, run) in runs.iter().take_while(|(_, run)| run.exec.at_ns <= end_ns) {
            chain.between_runs(Some(run.exec.into()), end_ns);
            let mut steps = chain.in_run(*index, end_ns);
            steps.build_itself();
            if run.is_standalone() {
                steps.start_pods();
            } else {
                steps.register();
                steps.become_ready();
            }
            steps.work(None, "starting");
        }
        chain.between_runs(None, end_ns);
        Self { segments: chain.segments, reached: goal }
    }

    pub fn total_ns(&self, kind: SegmentKind) -> Nanos {
        self.segments.iter().filter(|segment| segment.kind == kind).map(Segment::duration_ns).sum()
    }
}

/// When a standalone run had nothing left to start.
fn settled<'a>(timeline: &Timeline<'a>, index: usize) -> Option<Mark<'a>> {
    let run = &timeline.runs[index];
    let mut marks = Vec::new();
    for pod in timeline.pods_of(index) {
        match pod.milestones.get(if pod.inherited { &PodStep::Admitted } else { &PodStep::Started })
        {
            Some(mark) => marks.push(*mark),
            None if pod.inherited || pod.version.until_ns() <= run.end_ns => {}
            None => return None,
        }
    }
    let is_up = run
        .milestones
        .get(&RunStep::HealthzOk)
        .copied()
        .or(run.first_logged(Topic::Started).filter(|_| run.is_rebuilt && !run.has_failed()));
    marks.into_iter().chain(is_up).max_by_key(|mark| mark.at_ns)
}

/// A kubelet can answer on its health port for a moment before a fatal error.
fn is_stillborn(run: &Run<'_>) -> bool {
    run.has_failed() && run.first_logged(Topic::Fatal).is_some()
}

fn goal(timeline: &Timeline<'_>, runs: &[(usize, &Run<'_>)]) -> Option<(Goal, Nanos)> {
    let (last_index, last) = runs.last()?;
    if let Some(at_ns) = runs.iter().find_map(|(_, run)| run.at(RunStep::NodeReady)) {
        return Some((Goal::NodeReady, at_ns));
    }
    let settled_ns = settled(timeline, *last_index)
        .filter(|_| last.is_standalone() && !is_stillborn(last))?
        .at_ns;
    let starts = timeline
        .pods
        .iter()
        .filter(|pod| !pod.inherited && timeline.runs[pod.run].start_is_known());
    let starts: Vec<Nanos> = starts.filter_map(|pod| pod.at(PodStep::Started)).collect();
    Some(
        starts.iter().max().map_or((Goal::Healthy, settled_ns), |last_ns| {
            (Goal::PodsStarted(starts.len()), *last_ns)
        }),
    )
}
