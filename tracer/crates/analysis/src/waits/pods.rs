//! A static pod's way to its first container: its predecessor, its sandbox, and what fails on the way.

use events::{ContainerState, Nanos, Reason, Span, Topic};

use super::{Activity, Awaited, End, Graph, PodStage, Subject, Work};
use crate::model::{Mark, Pod, PodStep, Progress, Run, Timeline};

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, pod) in timeline.pods.iter().enumerate().filter(|(_, pod)| !pod.inherited) {
        let (run, subject, name) =
            (&timeline.runs[pod.run], Subject::Pod(index), &*pod.definition.name);
        graph.work.insert(subject, Work { run: pod.run, phases: phases(run, pod) });
        await_predecessor(timeline, graph, subject, pod);
        if let Some(asked_ns) = pod.at(PodStep::Sandbox) {
            let done = pod.sandbox_done.map(Mark::from).or(pod.mark(PodStep::Started));
            graph
                .add(subject, Awaited::Sandbox(name), asked_ns, End::of_run(timeline, run, done))
                .on(Subject::Runtime);
        }
        await_failures(timeline, graph, subject, pod);
    }
}

fn phases<'a>(run: &Run<'a>, pod: &Pod<'a>) -> Vec<(Activity<'a>, Nanos)> {
    let (name, until) = (&*pod.definition.name, |step| pod.at(step).unwrap_or(Nanos::MAX));
    let managers = run.first_logged(Topic::SyncLoopStarted).map_or(Nanos::MIN, |it| it.at_ns);
    vec![
        (Activity::ReadingManifests, until(PodStep::Read)),
        (Activity::StartingManagers, managers),
        (Activity::Admitting(name), until(PodStep::Admitted).min(until(PodStep::Sandbox))),
        (Activity::Preparing(name), Nanos::MAX),
    ]
}

/// A new UID cannot start until the earlier pod of that name has stopped.
fn await_predecessor<'a>(
    timeline: &Timeline<'a>,
    graph: &mut Graph<'a>,
    subject: Subject<'a>,
    pod: &Pod<'a>,
) -> Option<()> {
    let (run, read_ns) = (&timeline.runs[pod.run], pod.at(PodStep::Read)?);
    let end =
        End::of_run(timeline, run, pod.mark(PodStep::Admitted).or(pod.mark(PodStep::Sandbox)));
    let earlier = timeline
        .pods_of(pod.run)
        .filter(|other| other.definition.name == pod.definition.name && other.uid != pod.uid);
    let (exit, _) =
        earlier.flat_map(|other| timeline.containers_of(other)).find(|(event, container)| {
            container.state == ContainerState::Exited
                && Span::new(read_ns, end.at_ns).contains(event.at_ns)
        })?;
    graph.add(subject, Awaited::Predecessor(&pod.definition.name), read_ns, end).citing([*exit]);
    Some(())
}

/// A volume can fail before the pod has reached that stage, so a failure holds up whichever step the
/// pod was waiting to take. The stage that is reported is the failure's own.
fn await_failures<'a>(
    timeline: &Timeline<'a>,
    graph: &mut Graph<'a>,
    subject: Subject<'a>,
    pod: &Pod<'a>,
) {
    let (run, steps) = (&timeline.runs[pod.run], pod.progress());
    for (index, (since, step)) in
        steps.iter().enumerate().filter(|(_, (_, step))| *step != Progress::Started)
    {
        let mut end = End::of_run(timeline, run, steps.get(index + 1).map(|(next, _)| *next));
        end.at_ns = end.at_ns.min(pod.version.until_ns());
        let failures = pod
            .failures
            .iter()
            .filter(|(event, _)| (since.at_ns..end.at_ns).contains(&event.at_ns));
        let telling = failures
            .clone()
            .max_by_key(|(_, line)| (line.reason() != Some(Reason::Other), line.fields.len()));
        let Some((told, line)) = telling else { continue };
        let stage = line.reason().and_then(PodStage::of).unwrap_or(PodStage::after(*step));
        let ends = failures.clone().take(1).chain(failures.rev().take(1)).map(|(event, _)| *event);
        graph
            .add(
                subject,
                Awaited::PodFailure { pod: &pod.definition.name, stage, line },
                since.at_ns + 1,
                end,
            )
            .citing(ends.chain([since.event, told]));
    }
}
