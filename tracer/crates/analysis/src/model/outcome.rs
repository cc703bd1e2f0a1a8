//! Whether the start came to its end, and whether the node went down again afterwards.

use std::collections::BTreeMap;

use events::{Event, NETWORK_READY, Nanos, RUNTIME_READY, START_WINDOW, Source, Span, Topic};

use super::{PodStep, Run, RunStep, Timeline};
use crate::{
    limits::{PAUSE, WARNING_DELAY},
    periods,
};

/// What ends a start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    NodeReady,
    /// The Node is registered and nothing is known to be in the way, but its status cannot be seen.
    Registered,
    /// A standalone kubelet has started this many static pods.
    PodsStarted(usize),
    /// A kubelet is healthy, and nothing more is to be done or to be seen.
    Healthy,
}

/// A time in which a node that had been up was not.
#[derive(Clone, Copy)]
pub struct Outage<'a> {
    pub span: Span,
    pub sign: &'a Event,
    pub is_over: bool,
}

impl<'a> Timeline<'a> {
    /// Absent for a start that failed, or is still going on.
    pub fn goal(&self) -> Option<(Goal, Nanos)> {
        let (index, last) = self.indexed_starts().last()?;
        if let Some(at_ns) = self.starts().find_map(|run| run.at(RunStep::NodeReady)) {
            return Some((Goal::NodeReady, at_ns));
        }
        if !last.is_standalone() {
            return self.starts().find_map(|run| self.presumed_goal(run));
        }
        // A kubelet can answer on its health port for a moment before a fatal error.
        let is_stillborn = |run: &Run<'_>| {
            run.first_logged(Topic::Fatal).is_some()
                || run.life().len() < START_WINDOW && self.runs.len() > 1
        };
        let settled_ns = self
            .settled_ns(index)
            .filter(|_| !self.unresolved_failure().is_some_and(is_stillborn))?;
        let pods = self.indexed_starts().flat_map(|(index, _)| self.pods_to_start(index));
        let starts: BTreeMap<_, _> = pods
            .filter_map(|(_, pod)| {
                Some(((&pod.definition.namespace, &pod.definition.name), pod.up()?.at_ns))
            })
            .collect();
        Some(starts.values().max().map_or((Goal::Healthy, settled_ns), |last_ns| {
            (Goal::PodsStarted(starts.len()), *last_ns)
        }))
    }

    /// The kubelet logs that it is Ready only if it was not before, and gets there within two minutes.
    /// So without the API, the lack of that line proves nothing, and the runtime's conditions decide.
    fn presumed_goal(&self, run: &Run<'a>) -> Option<(Goal, Nanos)> {
        if self.has_worked(Source::Api) || run.has_failed() {
            return None;
        }
        let (goal, mut at_ns) = if run.logs.is_empty() {
            let answered =
                self.api_server()?.reached(run.exec.at_ns, |state| state.status.is_some())?;
            (Goal::Healthy, run.at(RunStep::HealthzOk)?.max(answered.at_ns))
        } else {
            (Goal::Registered, run.at(RunStep::Registered)?.max(run.loops_ns()?))
        };
        for condition in [RUNTIME_READY, NETWORK_READY] {
            if let Some((_, cured)) = self.cluster.outage(condition, at_ns) {
                at_ns = at_ns.max(cured?.at_ns);
            }
        }
        // It repeats a complaint for as long as that holds.
        let complaints = run.logs.iter().filter(|(_, line)| {
            matches!(
                line.topic,
                Topic::NetworkNotReady | Topic::SyncLoopBlocked | Topic::NodeAddressFailed
            )
        });
        let last_ns = complaints
            .map(|(event, _)| event.at_ns)
            .max()
            .filter(|last_ns| *last_ns > at_ns + PAUSE);
        match last_ns {
            Some(last_ns) => {
                (run.end_ns - last_ns > periods::STATUS_REPORT).then_some((goal, last_ns))
            }
            None => Some((goal, at_ns)),
        }
    }

    /// Whether a missing network config would have shown: in the runtime's answers, or as the kubelet's complaint.
    pub fn would_show_no_network(&self) -> bool {
        let outlasts_grace =
            |run: &Run<'_>| run.life().len() > periods::READY_GRACE + periods::STATUS_REPORT;
        self.has_worked(Source::Cri) || self.starts().any(outlasts_grace)
    }

    /// When a standalone run had nothing left to start.
    fn settled_ns(&self, index: usize) -> Option<Nanos> {
        let run = &self.runs[index];
        let started: Option<Vec<_>> = self.pods_to_start(index).map(|(_, pod)| pod.up()).collect();
        let taken_over = self
            .pods_of(index)
            .filter(|pod| pod.inherited)
            .filter_map(|pod| pod.mark(PodStep::Admitted));
        let is_up = run
            .mark(RunStep::HealthzOk)
            .or(run.first_logged(Topic::Started).filter(|_| run.is_rebuilt && !run.has_failed()));
        started?.into_iter().chain(taken_over).chain(is_up).map(|mark| mark.at_ns).max()
    }

    /// From `from_ns` on, in order of time.
    pub fn outages(&self, from_ns: Nanos) -> Vec<Outage<'a>> {
        let until = |sign: &'a Event, cured_ns: Option<Nanos>| Outage {
            span: Span::new(sign.at_ns, cured_ns.unwrap_or(self.end_ns)),
            sign,
            is_over: cured_ns.is_some(),
        };
        let states = self.cluster.nodes.iter().filter(|(event, node)| {
            event.at_ns > from_ns && node.boot_id == self.trace.header.boot_id && !node.deleted
        });
        let states: Vec<_> = states.collect();
        let unready = states.split_inclusive(|(_, node)| node.is_ready()).filter_map(|spell| {
            let ((sign, _), (last, node)) =
                (spell.first().filter(|(_, node)| !node.is_ready())?, spell.last()?);
            Some(until(sign, node.is_ready().then_some(last.at_ns)))
        });
        let dead = self
            .runs
            .iter()
            .enumerate()
            .filter(|(_, run)| run.has_failed() && run.end_ns > from_ns)
            .filter_map(|(index, run)| {
                let cure = self.runs[index..].iter().find(|later| later.has_outdone(run));
                Some(until(
                    run.exit?.0,
                    cure.map(|cure| cure.loops_ns().unwrap_or(cure.exec.at_ns)),
                ))
            });
        let mut all: Vec<Outage<'a>> = unready.chain(dead).collect();
        all.sort_by_key(|outage| outage.span.start_ns);
        all.dedup_by(|later, earlier| {
            let joins = later.span.touches(earlier.span);
            if joins && later.span.end_ns >= earlier.span.end_ns {
                (earlier.span.end_ns, earlier.is_over) = (later.span.end_ns, later.is_over);
            }
            joins
        });
        all.retain(|outage| !outage.is_over || outage.span.len() >= WARNING_DELAY);
        all
    }
}
