//! The path from Ready to the moment when the node is schedulable and its first pods are ready.

use events::{Nanos, Span};

use super::{Segment, segments::Builder};
use crate::{
    model::Timeline,
    waits::{Awaited, Graph, Subject},
};

#[derive(Default)]
pub struct WorkloadPath<'a> {
    pub segments: Vec<Segment<'a>>,
    /// The pod that was last to run. Absent when a taint was the last thing to wait for.
    pub last_pod: Option<&'a str>,
    pub is_open: bool,
}

impl<'a> WorkloadPath<'a> {
    pub fn of(timeline: &Timeline<'a>, graph: &Graph<'a>, ready_ns: Option<Nanos>) -> Self {
        let last = graph.waits_of(Subject::Work).rev().max_by_key(|(_, wait)| wait.span.end_ns);
        let Some((ready_ns, (_, last))) = ready_ns.zip(last) else { return Self::default() };
        Self {
            segments: Builder::build(
                timeline,
                graph,
                Subject::Work,
                Span::new(ready_ns, last.span.end_ns),
            ),
            last_pod: if let Awaited::Workload(pod) = last.awaited { Some(pod) } else { None },
            is_open: graph.waits_of(Subject::Work).any(|(_, wait)| wait.is_endless),
        }
    }

    pub fn duration_ns(&self) -> Nanos {
        self.segments.iter().map(Segment::duration_ns).sum()
    }
}
