//! A registered Node waits for the network config, or the runtime never picks that up.

use events::{Event, FileRole, Nanos, SECOND, Topic, condition, paths};

use super::{Finding, Link, Severity, WARNING_DELAY, by, comm, rule, subjects};
use crate::{
    model::{RunStep, Timeline},
    text::duration,
};

rule!("cni-config-late", Files & Cri | Files & Log);

/// How soon after registration a config still counts as prompt: from the host, and from a pod, which
/// has to be scheduled, pulled and started first.
const PROMPT_FROM_HOST: Nanos = 10 * SECOND;
const PROMPT_FROM_POD: Nanos = 60 * SECOND;
/// The kubelet asks the runtime every 5 s, and reports its status every 10 s.
const READY_LAG: Nanos = 16 * SECOND;

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    judge(timeline).into_iter().collect()
}

/// The first sign that the network was not ready after `from_ns`, and what ended that.
fn outage<'a>(timeline: &Timeline<'a>, from_ns: Nanos) -> Option<(&'a Event, Option<&'a Event>)> {
    let states = &timeline.cluster.runtime;
    let is_down = |runtime: &events::Runtime| {
        condition(&runtime.conditions, "NetworkReady").is_some_and(|condition| !condition.holds)
    };
    let ready = timeline.starts().find_map(|run| run.milestones.get(&RunStep::NodeReady));
    // A recording that ends at Ready can end before the runtime is asked again.
    let polled = timeline.cluster.condition_cured("NetworkReady", from_ns).and_then(|cured| {
        let (sign, _) = states.iter().find(|(_, runtime)| is_down(runtime))?;
        let turned_ready = ready.filter(|ready| !ready.inherited && ready.at_ns > sign.at_ns);
        Some((*sign, cured.or(turned_ready.map(|ready| ready.event))))
    });
    polled.or_else(|| {
        let run = timeline.runs.iter().find(|run| run.is_rebuilt)?;
        let complaint = run.logged(Topic::NetworkNotReady).next_back().map(|(event, _)| event);
        // Newer kubelets do not complain. Ready on the heels of the oldest config shows the wait.
        let configs = timeline.host.files.iter().filter(|((role, _), _)| *role == FileRole::Cni);
        let configs =
            configs.flat_map(|(_, versions)| versions).filter(|(_, file)| file.hash.is_some());
        let oldest =
            configs.map(|(event, _)| *event).min_by_key(|event| event.at_ns).filter(|event| {
                ready.is_some_and(|ready| {
                    (-SECOND..READY_LAG).contains(&(ready.at_ns - event.at_ns))
                })
            });
        let sign = complaint.into_iter().chain(oldest).find(|event| event.at_ns > from_ns)?;
        Some((sign, ready.map(|ready| ready.event)))
    })
}

fn judge<'a>(timeline: &Timeline<'a>) -> Option<Finding<'a>> {
    let registered = timeline.starts().find_map(|run| run.milestones.get(&RunStep::Registered))?;
    let (sign, cured) = outage(timeline, registered.at_ns)?;
    let dir = timeline
        .cluster
        .runtime
        .iter()
        .rev()
        .find_map(|(_, runtime)| runtime.cni_dir.as_deref())
        .unwrap_or(paths::CNI_DIR);
    let end_ns = cured.map_or(timeline.runs.last()?.end_ns, |cured| cured.at_ns);
    let versions = timeline
        .host
        .files
        .iter()
        .filter(|((role, _), _)| *role == FileRole::Cni)
        .flat_map(|(_, versions)| versions);
    let versions =
        versions.filter(|(event, file)| file.hash.is_some() && event.at_ns <= end_ns + SECOND);
    let config =
        versions.max_by_key(|(event, file)| (paths::parent(&file.path) == dir, event.at_ns));
    let writer = config.and_then(|(event, file)| timeline.host.writer_of(&file.path, event.at_ns));
    // The runtime reloads within a moment of a write. Only a live look can tell that it did not.
    let is_ignored = config.is_some_and(|(event, _)| {
        end_ns - event.at_ns.max(registered.at_ns).max(timeline.start_ns) >= WARNING_DELAY
            && sign.at_ns >= timeline.start_ns
    });
    let to_ns = match config {
        Some((event, _)) if !is_ignored && cured.is_some() => event.at_ns,
        _ => end_ns,
    };
    let waited_ns = to_ns - registered.at_ns;
    if waited_ns < WARNING_DELAY {
        return None;
    }
    let has_pods = timeline
        .cluster
        .other_sandboxes
        .iter()
        .any(|(event, _)| (0..=to_ns).contains(&event.at_ns));
    let is_usual =
        waited_ns < if has_pods && !is_ignored { PROMPT_FROM_POD } else { PROMPT_FROM_HOST };
    let (waited, file) = (duration(waited_ns), config.map(|(_, file)| &*file.path));
    let (cause, detail) = match file {
        None => (format!("there is no network config in {dir}"), format!("{dir} holds none")),
        Some(file) if paths::parent(file) != dir => (
            format!("the runtime does not read {file}"),
            format!("{file} was written{}, but the runtime reads {dir}", by(writer)),
        ),
        Some(file) if is_ignored => (
            format!("the runtime did not take up {file}"),
            format!("{file} was written{}, but the runtime did not take it up", by(writer)),
        ),
        Some(file) => (
            format!("the network config {} came late", paths::file_name(file)),
            format!("only then was {file} written{}", by(writer)),
        ),
    };
    Some(Finding {
        severity: if is_usual { Severity::Info } else { Severity::Warning },
        cause,
        summary: format!(
            "The Node was not Ready for {waited} after it registered, for lack of a network config: {detail}."
        ),
        fix: if is_ignored {
            format!(
                "Check that the file is valid and that its plugins are installed. If {dir} was made after the runtime started, restart the runtime."
            )
        } else {
            format!(
                "Put the CNI config into {dir} with the image, or find out what delays its writer."
            )
        },
        lost: Some((registered.at_ns, to_ns)).filter(|_| !is_usual),
        holds_up: vec![Link::PodNetwork],
        ongoing: cured.is_none(),
        evidence: [
            Some(registered.event),
            Some(sign),
            cured,
            config.map(|(event, _)| *event),
            writer.map(|(event, _)| event),
        ]
        .into_iter()
        .flatten()
        .collect(),
        subjects: subjects([("directory", Some(dir)), ("file", file), ("process", comm(writer))]),
        ..Finding::default()
    })
}
