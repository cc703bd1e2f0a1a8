//! Each container of a pod, over all its tries, and the pod's milestones that follow from them.

use events::{ContainerRole, ContainerState, Event, LogLine, Nanos, Reason, SECOND};

use super::{Workload, WorkloadStep};
use crate::model::{Mark, Timeline};

/// A container that fails later than this had started well.
const INFANCY: Nanos = 60 * SECOND;

pub struct Tries<'a> {
    pub name: &'a str,
    pub role: ContainerRole,
    pub created: &'a Event,
    /// The start of the try that did not fail.
    pub up: Option<&'a Event>,
    pub first_crash: Option<&'a Event>,
    /// An exit that is not known to be a failure.
    pub finished: Option<&'a Event>,
}

pub fn add<'a>(timeline: &Timeline<'a>, pod: &mut Workload<'a>) {
    let changes = timeline.cluster.containers_of(pod.uid.unwrap_or_default());
    let mut all: Vec<Tries<'a>> = Vec::new();
    for &(event, change) in changes.iter().filter(|(event, _)| event.at_ns >= 0) {
        let index = all.iter().position(|it| it.name == change.name).unwrap_or(all.len());
        if index == all.len() {
            all.push(Tries {
                name: &change.name,
                role: ContainerRole::Main,
                created: event,
                up: None,
                first_crash: None,
                finished: None,
            });
        }
        let tries = &mut all[index];
        let is_young =
            tries.up.is_none_or(|up| event.at_ns - up.at_ns < INFANCY) && tries.finished.is_none();
        // A runtime's log gives no exit code, but the kubelet's back-off tells.
        let is_backed_off = |(_, line): &(&Event, &LogLine)| {
            line.reason() == Some(Reason::CrashLoopBackOff)
                && line.field("container") == Some(&change.name)
        };
        match (
            change.state,
            change.exit_code.or_else(|| pod.failures.iter().any(is_backed_off).then_some(1)),
        ) {
            (ContainerState::Started, _) => tries.up = tries.up.or(Some(event)),
            (ContainerState::Exited, Some(1..)) if is_young => {
                (tries.up, tries.first_crash) = (None, tries.first_crash.or(Some(event)))
            }
            (ContainerState::Exited, _) => tries.finished = tries.finished.or(Some(event)),
            (ContainerState::Created, _) => {}
        }
    }
    let declared = pod.object.map(|object| &object.containers);
    let last_created_ns = all.last().map_or(Nanos::MIN, |last| last.created.at_ns);
    for tries in &mut all {
        // Without the API, an init container shows by having ended before another was made, or failed to be.
        let is_followed = |exit: &Event| {
            let of_another =
                |line: &LogLine| line.field("container").is_some_and(|name| name != tries.name);
            exit.at_ns <= last_created_ns
                || pod
                    .failures
                    .iter()
                    .any(|(failure, line)| failure.at_ns > exit.at_ns && of_another(line))
        };
        let has_made_way = tries.finished.is_some_and(is_followed);
        let found = declared.into_iter().flatten().find(|it| it.name == tries.name);
        tries.role = found
            .map_or(if has_made_way { ContainerRole::Init } else { ContainerRole::Main }, |it| {
                it.role
            });
    }
    let main = || all.iter().filter(|it| it.role == ContainerRole::Main);
    let latest = |events: Option<Vec<&'a Event>>| {
        events?.into_iter().max_by_key(|event| event.at_ns).map(Mark::from)
    };
    let is_whole = match declared {
        Some(declared) => all.len() >= declared.len(),
        // Until another container comes, a failure after the last start shows that one is still to.
        None => pod.failures.last().is_none_or(|(failure, line)| {
            failure.at_ns < last_created_ns
                || all.iter().any(|it| Some(it.name) == line.field("container"))
        }),
    };
    let started = latest(main().map(|it| it.up).collect()).filter(|_| is_whole);
    let inits = all.iter().filter(|it| it.role != ContainerRole::Main);
    let initialized = latest(
        inits.map(|it| if it.role == ContainerRole::Init { it.finished } else { it.up }).collect(),
    );
    let sandbox = pod.mark(WorkloadStep::Sandbox);
    let initialized = initialized.or(sandbox).filter(|_| main().next().is_some());
    let steps = [
        (WorkloadStep::Volumes, sandbox),
        (WorkloadStep::Initialized, initialized),
        (WorkloadStep::Started, started),
    ];
    steps
        .into_iter()
        .filter_map(|(step, mark)| Some((step, mark?)))
        .for_each(|(step, mark)| pod.reach(step, mark));
    // The API's times are cut to the second.
    if let Some((ready, started)) = pod.milestones.get_mut(&WorkloadStep::Ready).zip(started) {
        ready.at_ns = ready.at_ns.max(started.at_ns);
    }
    pod.containers = all;
}
