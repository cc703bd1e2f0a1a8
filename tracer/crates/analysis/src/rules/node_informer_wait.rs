//! Some kubelets wait up to 10 s for their node informer at each step of starting a pod. While the
//! API server is down, as it is before its own static pod runs, every wait runs out.

use events::{Answer, Nanos, SECOND, Source, Topic};

use super::{Finding, Link, Severity, rule};
use crate::{
    model::{PodStep, RunStep, Timeline},
    text::{duration, plural},
};

rule!("node-informer-wait", Kernel & Log);

const STEP: Nanos = 10 * SECOND;
/// A pod is held for three steps at least; without the log, this much is needed to tell.
const SILENT_HOLD: Nanos = 5 * STEP / 2;

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    (0..timeline.runs.len()).filter_map(|index| judge(timeline, index)).collect()
}

fn judge<'a>(timeline: &Timeline<'a>, index: usize) -> Option<Finding<'a>> {
    let run = timeline.runs.get(index).filter(|run| run.start_seen && !run.is_standalone())?;
    let held: Vec<_> = timeline
        .pods_of(index)
        .filter(|pod| !pod.inherited && pod.at(PodStep::Read).is_some())
        .collect();
    let last = held.iter().max_by_key(|pod| pod.at(PodStep::Admitted).unwrap_or(Nanos::MAX))?;
    let (read, admitted) =
        (last.milestones.get(&PodStep::Read)?, last.milestones.get(&PodStep::Admitted));
    let could_start = run
        .logged(Topic::SyncLoopStarted)
        .next()
        .map(|(event, _)| event.at_ns)
        .or(run.at(RunStep::HealthzOk))?;
    let from_ns = read.at_ns.max(could_start);
    let server = timeline.api_server();
    let answered_ns = server.and_then(|server| {
        server
            .states
            .iter()
            .find(|(event, state)| event.at_ns > run.exec.at_ns && state.answer == Answer::Ok)
    });
    let to_ns = admitted.map_or(run.end_ns, |admitted| admitted.at_ns);

    let lines: Vec<_> = run
        .logged(Topic::NodeSyncWait)
        .map(|(event, _)| event)
        .filter(|event| event.at_ns <= to_ns)
        .collect();
    let stopped_ns = run.stopped_ns(from_ns, to_ns);
    let down = server
        .and_then(|server| server.states.iter().rfind(|(event, _)| event.at_ns <= from_ns))
        .filter(|(_, state)| state.status.is_none());
    let to_ns = if let Some(last_line) = lines.last() {
        to_ns.min(last_line.at_ns + STEP)
    } else {
        let runtime_is_ready = !timeline.cluster.runtime.is_empty()
            && timeline.cluster.condition_cured("RuntimeReady", from_ns).is_none();
        let stayed_down = down.is_some()
            && answered_ns.is_none_or(|(event, _)| event.at_ns > from_ns + SILENT_HOLD);
        let none_got_through = held.iter().all(|pod| {
            pod.at(PodStep::Admitted)
                .is_none_or(|at_ns| at_ns - from_ns - stopped_ns >= SILENT_HOLD)
        });
        let is_held = admitted.is_some() && none_got_through && stayed_down && runtime_is_ready;
        Some(to_ns).filter(|_| run.logs.is_empty() && is_held)?
    };
    let lost_ns = to_ns - from_ns - stopped_ns;
    if lost_ns < STEP / 2 || timeline.has_gap(&[Source::Kernel, Source::Log], from_ns, to_ns) {
        return None;
    }

    let version = run.version().unwrap_or("unknown");
    let pods = if let [pod] = held[..] {
        format!("pod {}", pod.definition.name)
    } else {
        plural(held.len(), "static pod")
    };
    Some(Finding {
        severity: Severity::of_delay(lost_ns),
        cause: format!("the kubelet held {pods} to wait for an API server that was down"),
        summary: format!(
            "The kubelet (version {version}) read {} at once, but held {pods} for {} in 10 s steps, waiting for its node informer while the API server was down.",
            last.manifest(),
            duration(lost_ns)
        ),
        fix: "Upgrade the kubelet: the wait is gone from 1.18.19, 1.19.11, 1.20.7 and 1.21.1 on."
            .to_owned(),
        lost: Some((from_ns, to_ns)),
        stopped_ns,
        holds_up: held.iter().flat_map(|pod| Link::all_of(pod.definition)).collect(),
        ongoing: admitted.is_none() && run.exit.is_none(),
        evidence: [
            lines.first().copied(),
            lines.last().copied(),
            Some(read.event),
            admitted.map(|mark| mark.event),
            down.map(|(event, _)| *event),
        ]
        .into_iter()
        .flatten()
        .collect(),
        subjects: [("version", version.to_owned()), ("pod", last.definition.name.clone())].into(),
        ..Finding::default()
    })
}
