//! From Ready to the node's work: taints, and each step of each pod.

use events::{ContainerRole, Nanos, SECOND, Span};

use super::{Awaited, End, Graph, PodStage, Subject};
use crate::{
    limits::LONG_WAIT,
    model::{Mark, RunStep, Timeline, Workload, WorkloadStep},
};

/// An agent lifts its taint within this of its own start.
const AGENT_START: Nanos = 60 * SECOND;

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    let workloads = &timeline.workloads;
    for (index, pod) in workloads.pods.iter().enumerate() {
        Steps {
            timeline,
            graph,
            pod,
            subject: Subject::Workload(index),
            cursor_ns: timeline.origin_ns(),
        }
        .derive();
    }
    for wait in
        graph.waits.iter_mut().filter(|wait| matches!(wait.awaited, Awaited::NetworkConfig(_)))
    {
        // Until there is a network, only pods on the host's have a sandbox.
        let broken = || {
            workloads.pods.iter().position(|pod| {
                pod.is_awaited
                    && pod.mark(WorkloadStep::Sandbox).is_some()
                    && pod.mark(WorkloadStep::Started).is_none()
            })
        };
        let writer = if wait.is_endless {
            broken()
        } else {
            workloads.last_started(wait.span.end_ns, LONG_WAIT, |_| true)
        };
        wait.on = writer.map(Subject::Workload);
    }
    let Some((_, ready_ns)) = timeline.goal() else { return };
    for life in workloads.startup_taints().filter(|life| life.end_ns > ready_ns) {
        let end = End::of_recording(timeline, life.removed.map(Mark::from));
        let agent = life.removed.and_then(|_| {
            workloads.last_started(life.end_ns, AGENT_START, |pod| {
                pod.object.is_some_and(|it| it.is_daemon)
            })
        });
        graph
            .add(Subject::Taints, Awaited::Taint(&life.taint.key), ready_ns, end)
            .citing([life.added])
            .on = agent.map(Subject::Workload);
        graph.add(Subject::Work, Awaited::Schedulable, ready_ns, end).on(Subject::Taints);
    }
    let schedulable = timeline.starts().find_map(|run| run.mark(RunStep::Schedulable));
    for (index, pod) in workloads.pods.iter().enumerate().filter(|(_, pod)| pod.is_awaited) {
        let (subject, end) = (Subject::Workload(index), End::of_recording(timeline, pod.done()));
        if end.at_ns > ready_ns {
            graph.add(Subject::Work, Awaited::Workload(pod.name), ready_ns, end).on(subject);
        }
        // A log shows a static pod as it does any other, but no scheduler binds one.
        let is_scheduled = !pod.uid.is_some_and(events::is_static_uid);
        let Some(bound) =
            pod.mark(WorkloadStep::Bound).filter(|bound| is_scheduled && bound.at_ns > ready_ns)
        else {
            continue;
        };
        // One that was bound sooner tolerates the taints.
        let open = schedulable
            .filter(|open| open.at_ns <= bound.at_ns + SECOND)
            .map(|open| Mark { at_ns: open.at_ns.min(bound.at_ns), ..open });
        if let Some(open) = open {
            graph.add(subject, Awaited::Schedulable, ready_ns, open).on(Subject::Taints);
        }
        graph.add(
            subject,
            Awaited::Binding(pod.name),
            open.map_or(ready_ns, |open| open.at_ns),
            bound,
        );
    }
}

/// Lays one pod's waits end to end.
struct Steps<'s, 'a> {
    timeline: &'s Timeline<'a>,
    graph: &'s mut Graph<'a>,
    pod: &'s Workload<'a>,
    subject: Subject<'a>,
    cursor_ns: Nanos,
}

impl<'a> Steps<'_, 'a> {
    /// `None` once a wait has no end.
    fn until(&mut self, awaited: Awaited<'a>, mark: Option<Mark<'a>>) -> Option<()> {
        let end = End::of_recording(self.timeline, mark);
        if end.at_ns > self.cursor_ns {
            let from_ns = std::mem::replace(&mut self.cursor_ns, end.at_ns);
            match self
                .graph
                .waits
                .last_mut()
                .filter(|last| (last.subject, last.awaited) == (self.subject, awaited))
            {
                Some(last) => {
                    (last.citing(end.event).span.end_ns, last.is_endless) =
                        (end.at_ns, !end.has_come)
                }
                None => _ = self.graph.add(self.subject, awaited, from_ns, end),
            }
        }
        mark.map(drop)
    }

    /// Each failure that the kubelet reports on the way holds until it reports one of another stage.
    fn through_failures(&mut self, usual: Awaited<'a>, mark: Option<Mark<'a>>) -> Option<()> {
        let span = Span::new(self.cursor_ns, mark.map_or(self.timeline.end_ns, |mark| mark.at_ns));
        let failures = self.pod.failures.iter().filter(|(event, _)| span.contains(event.at_ns));
        let mut stages: Vec<_> = failures
            .filter_map(|(event, line)| Some((PodStage::of(line.reason()?)?, *event, *line)))
            .collect();
        stages.dedup_by_key(|(stage, ..)| *stage);
        let (pod, mut awaited) = (self.pod.name, usual);
        for (index, (stage, event, line)) in stages.into_iter().enumerate() {
            // The first failure is reported once its first try is over, and that try was a part of it.
            if index > 0 {
                self.until(awaited, Some(event.into()));
            }
            awaited = match stage {
                PodStage::Volumes => Awaited::Volume { pod, name: line.field("volume") },
                _ => Awaited::PodFailure { pod, stage, line },
            };
        }
        self.until(awaited, mark)
    }

    fn derive(mut self) -> Option<()> {
        let (pod, name) = (self.pod, self.pod.name);
        self.cursor_ns = self.cursor_ns.max(pod.mark(WorkloadStep::Bound)?.at_ns);
        if !pod.is_awaited {
            return None;
        }
        self.through_failures(Awaited::Admission(name), pod.mark(WorkloadStep::Volumes))?;
        self.through_failures(Awaited::Sandbox(name), pod.mark(WorkloadStep::Sandbox))?;
        for tries in &pod.containers {
            let container = tries.name;
            self.through_failures(Awaited::Containers(name), Some(tries.created.into()));
            if tries.first_crash.is_some() {
                self.until(Awaited::Survival { pod: name, container }, tries.up.map(Mark::from))?;
            }
            self.through_failures(Awaited::Containers(name), tries.up.map(Mark::from))?;
            if tries.role == ContainerRole::Init {
                self.until(
                    Awaited::InitContainer { pod: name, container },
                    tries.finished.map(Mark::from),
                )?;
            }
        }
        self.through_failures(Awaited::Containers(name), pod.mark(WorkloadStep::Started))?;
        self.until(Awaited::PodReady(name), pod.done())
    }
}
