//! A pod's start in a run that was not traced, from the times that the runtime keeps.

use events::{Container, ContainerState};

use super::{Pod, PodStep};
use crate::model::{Cluster, Mark, Run};

/// Leaves alone a pod that the run took over, or whose first containers are gone.
pub fn restore<'a>(pod: &mut Pod<'a>, run: &Run<'a>, cluster: &Cluster<'a>) {
    let Some(uid) = pod.uid.as_deref() else { return };
    let mut sandboxes = cluster
        .sandboxes
        .iter()
        .filter(|(event, sandbox)| sandbox.uid == uid && event.at_ns >= run.exec.at_ns);
    let Some((created, Some(seen_ns))) =
        sandboxes.next().map(|(event, sandbox)| (*event, sandbox.seen_ns))
    else {
        return;
    };
    let first = |is_wanted: &dyn Fn(&Container) -> bool| {
        let mut containers = cluster.containers_of(uid).iter();
        containers
            .find(|(event, container)| event.at_ns >= created.at_ns && is_wanted(container))
            .map(|(event, _)| *event)
    };
    let starts: Option<Vec<_>> = pod
        .definition
        .containers
        .iter()
        .map(|name| {
            first(&|container| {
                container.name == *name && container.state == ContainerState::Started
            })
        })
        .collect();
    let started = starts.and_then(|starts| starts.into_iter().max_by_key(|event| event.at_ns));
    let is_of_this_start =
        started.is_none_or(|started| started.at_ns - created.at_ns < events::START_WINDOW);
    if !is_of_this_start
        || !(run.exec.at_ns.max(pod.version.written.at_ns)..=created.at_ns).contains(&seen_ns)
    {
        return;
    }
    pod.inherited = false;
    pod.sandbox_done = first(&|_| true);
    pod.milestones.values_mut().for_each(|mark| mark.inherited = false);
    pod.milestones.insert(PodStep::Read, Mark { at_ns: seen_ns, ..created.into() });
    pod.milestones.insert(PodStep::Sandbox, created.into());
    pod.milestones.extend(started.map(|started| (PodStep::Started, started.into())));
}
