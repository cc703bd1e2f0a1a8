//! Before the kubelet takes up any pod, it can wait for its node informer, or for the runtime.

use events::{Answer, Event, Nanos, RUNTIME_READY, Topic};

use super::{Awaited, End, Graph, Subject};
use crate::{
    limits::PAUSE,
    model::{Mark, Pod, PodStep, Run, Timeline},
    periods,
};

/// A pod is held for three steps at least; without the log, this much is needed to tell.
const SILENT_HOLD: Nanos = 5 * periods::INFORMER_STEP / 2;

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, pod) in timeline.pods.iter().enumerate().filter(|(_, pod)| !pod.inherited) {
        let run = &timeline.runs[pod.run];
        let Some(read_ns) = pod.at(PodStep::Read) else { continue };
        let end =
            End::of_run(timeline, run, pod.mark(PodStep::Admitted).or(pod.mark(PodStep::Sandbox)));
        let mut add = |awaited, (from_ns, end): (Nanos, End<'a>), first| {
            graph
                .add(Subject::Pod(index), awaited, from_ns.max(read_ns), end)
                .on(Subject::Process(pod.run))
                .citing([first]);
        };
        if let Some((first, from_ns, end)) = informer(timeline, pod, read_ns, end) {
            add(Awaited::NodeInformer, (from_ns, end), first);
        } else if let Some(first) = blocked_since(run, end.at_ns) {
            add(Awaited::SyncLoop, (first.at_ns, end), first);
        }
    }
}

/// The first of the lines that the sync loop logs at each retry, if they go on to the end.
pub fn blocked_since<'a>(run: &Run<'a>, end_ns: Nanos) -> Option<&'a Event> {
    let lines = run.logged(Topic::SyncLoopBlocked).map(|(event, _)| event).rev();
    let mut next_ns = end_ns;
    let steady = lines.skip_while(|line| line.at_ns >= end_ns).take_while(|line| {
        std::mem::replace(&mut next_ns, line.at_ns) - line.at_ns
            <= periods::SYNC_LOOP_BACK_OFF + PAUSE
    });
    steady.last().filter(|first| end_ns - first.at_ns > PAUSE)
}

/// The first sign of the wait, its start and its end.
fn informer<'a>(
    timeline: &Timeline<'a>,
    pod: &Pod<'a>,
    read_ns: Nanos,
    end: End<'a>,
) -> Option<(&'a Event, Nanos, End<'a>)> {
    let run = Some(&timeline.runs[pod.run]).filter(|run| run.start_seen && !run.is_standalone())?;
    let from_ns = read_ns.max(run.loops_ns()?);
    let lines = run
        .logged(Topic::NodeSyncWait)
        .map(|(event, _)| event)
        .filter(|line| line.at_ns <= end.at_ns);
    if let Some((first, last)) = lines.clone().next().zip(lines.clone().next_back()) {
        let step_ns = last.at_ns + periods::INFORMER_STEP;
        let end =
            if step_ns < end.at_ns { Mark { at_ns: step_ns, ..last.into() }.into() } else { end };
        return Some((first, from_ns, end));
    }
    let server = timeline.api_server().filter(|_| run.logs.is_empty() && end.has_come)?;
    let (down, _) = server.state_at(from_ns).filter(|(_, state)| state.status.is_none())?;
    let answered = server.reached(run.exec.at_ns, |state| state.answer == Answer::Ok);
    let stopped_ns = run.stopped_ns(from_ns, end.at_ns);
    let is_held = |pod: &Pod<'a>| {
        pod.inherited
            || pod
                .at(PodStep::Admitted)
                .is_none_or(|at_ns| at_ns - from_ns - stopped_ns >= SILENT_HOLD)
    };
    let runtime_is_ready = !timeline.cluster.runtime.is_empty()
        && timeline.cluster.outage(RUNTIME_READY, from_ns).is_none();
    let stayed_down = answered.is_none_or(|event| event.at_ns > from_ns + SILENT_HOLD);
    (runtime_is_ready && stayed_down && timeline.pods_of(pod.run).all(is_held))
        .then_some((down, from_ns, end))
}
