//! From events to a cause, with no I/O and no clock. Internal to kstrace, with no stable API.

mod claims;
pub mod compare;
pub mod explain;
pub mod finding;
mod headline;
pub mod limits;
pub mod model;
mod order;
pub mod path;
mod periods;
pub mod rules;
pub mod summary;

use events::{KubeletId, Nanos, recording::Trace};

use crate::{
    finding::{Finding, Severity},
    model::Timeline,
    path::{CriticalPath, WorkloadPath},
    verdict::Verdict,
    waits::Graph,
};

#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod verdict;
pub mod waits;
pub mod words;

pub struct Analysis<'a> {
    pub timeline: Timeline<'a>,
    pub graph: Graph<'a>,
    pub path: CriticalPath<'a>,
    pub workload_path: WorkloadPath<'a>,
    pub findings: Vec<Finding<'a>>,
    /// The rules that could not be judged, and why.
    pub unjudged: Vec<(&'static str, String)>,
    pub verdict: Verdict<'a>,
    /// The verdict as a sentence.
    pub headline: String,
}

impl<'a> Analysis<'a> {
    /// One for each kubelet that ran side by side; never none. `now_ns` extends a recording that is
    /// still being made.
    pub fn each(trace: &'a Trace, now_ns: Option<Nanos>) -> Vec<Self> {
        trace.kubelets().into_iter().map(|node| Self::of_node(trace, node, now_ns)).collect()
    }

    /// That of the first kubelet.
    pub fn of(trace: &'a Trace, now_ns: Option<Nanos>) -> Self {
        Self::of_node(trace, trace.kubelets()[0], now_ns)
    }

    fn of_node(trace: &'a Trace, node: KubeletId, now_ns: Option<Nanos>) -> Self {
        let timeline = Timeline::build(trace, node, now_ns);
        let graph = Graph::of(&timeline);
        let mut path = CriticalPath::of(&timeline, &graph);
        let mut workload_path =
            WorkloadPath::of(&timeline, &graph, path.reached.map(|(_, at_ns)| at_ns));
        let mut findings = order::arrange(rules::find(&timeline, &graph, &path, &workload_path));
        claims::assign(&graph, &mut findings, &mut path.segments);
        explain::complete_all(&timeline, &graph, &mut findings);
        let verdict = Verdict::of(&timeline, &path, &findings);
        let start = headline::of(&verdict, &timeline, &path, &findings);
        // Only now, so that the start's own cause is chosen by its own path.
        claims::assign(&graph, &mut findings, &mut workload_path.segments);
        let headline = headline::with_workloads(start, &workload_path, &findings);
        let unjudged = rules::unjudged(&timeline, &findings);
        Self { timeline, graph, path, workload_path, findings, unjudged, verdict, headline }
    }

    /// From the first exec to the end of the start.
    pub fn start_took_ns(&self) -> Option<Nanos> {
        self.path.reached.map(|(_, at_ns)| at_ns - self.timeline.origin_ns())
    }

    /// The critical path, and then the path from Ready to the first pods.
    pub fn whole_path(&self) -> impl Iterator<Item = &path::Segment<'a>> {
        self.path.segments.iter().chain(&self.workload_path.segments)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.severity >= Severity::Warning)
    }
}
