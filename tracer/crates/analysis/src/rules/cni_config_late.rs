//! A registered Node waits for the network config, or the runtime never picks that up.

use events::{Nanos, SECOND, paths};

use super::{Case, by, comm, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    limits::WARNING_DELAY,
    model::{Timeline, WorkloadStep},
    text::duration,
    waits::{Awaited, NetworkConfig, Wait, WaitId},
};

rule!("cni-config-late", Files & Cri | Files & Log);

/// How soon after registration a config still counts as prompt: from the host, and from a pod, which
/// has to be scheduled, pulled and started first.
const PROMPT_FROM_HOST: Nanos = 10 * SECOND;
const PROMPT_FROM_POD: Nanos = 60 * SECOND;

fn find<'a>(Case { timeline, graph, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    graph.all().filter_map(|(id, wait)| judge(timeline, id, wait)).collect()
}

fn judge<'a>(timeline: &Timeline<'a>, id: WaitId, wait: &Wait<'a>) -> Option<Finding<'a>> {
    let Awaited::NetworkConfig(NetworkConfig { dir, file: config, is_ignored }) = wait.awaited
    else {
        return None;
    };
    let waited_ns = Some(wait.span.len()).filter(|waited_ns| *waited_ns >= WARNING_DELAY)?;
    let writer = config.and_then(|(event, file)| timeline.host.writer_of(&file.path, event.at_ns));
    let finding = Finding::claiming((id, wait));
    let has_pods = timeline
        .cluster
        .other_sandboxes
        .iter()
        .any(|(event, _)| (0..=wait.span.end_ns).contains(&event.at_ns))
        || timeline.workloads.pods.iter().any(|pod| {
            pod.mark(WorkloadStep::Bound).is_some_and(|bound| bound.at_ns <= wait.span.end_ns)
        });
    let is_usual =
        waited_ns < if has_pods && !is_ignored { PROMPT_FROM_POD } else { PROMPT_FROM_HOST };
    let (waited, file) = (duration(waited_ns), config.map(|(_, file)| &*file.path));
    let (cause, detail) = match file {
        None if !wait.is_endless => {
            ("the network config came late".to_owned(), "one came only then".to_owned())
        }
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
        lost: finding.lost.filter(|_| !is_usual),
        is_open: wait.is_endless,
        holds_up: vec![Link::PodNetwork],
        evidence: wait.evidence.iter().copied().chain(writer.map(|(event, _)| event)).collect(),
        subjects: subjects([("directory", Some(dir)), ("file", file), ("process", comm(writer))]),
        ..finding
    })
}
