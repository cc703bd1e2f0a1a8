//! A Ready node takes no ordinary pod until a taint is lifted.

use super::{Case, subjects};
use crate::{
    finding::{Finding, Severity},
    limits::{LONG_WAIT, WARNING_DELAY},
    text::duration,
    waits::{Awaited, Subject},
};

rule!("startup-taint", Api);

fn find<'a>(Case { timeline, graph, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let waits =
        graph.waits_of(Subject::Taints).filter(|(_, wait)| wait.span.len() >= WARNING_DELAY);
    let judged = waits.filter_map(|(id, wait)| {
        let Awaited::Taint(key) = wait.awaited else { return None };
        let life = timeline.workloads.startup_taints().find(|life| life.taint.key == key && life.end_ns == wait.span.end_ns)?;
        let agent = if let Some(Subject::Workload(index)) = wait.on { Some(timeline.workloads.pods[index].name) } else { None };
        let end = match (life.removed, life.remover) {
            (None, _) => "It is still there".to_owned(),
            (_, Some(remover)) => format!("{remover} removed it"),
            (_, None) => "It was then removed".to_owned(),
        };
        let after = agent.map(|agent| format!(", after the DaemonSet pod {agent} had started")).unwrap_or_default();
        // An agent has to be scheduled, pulled and started first.
        let is_usual = wait.span.len() < if agent.is_some() { 2 * LONG_WAIT } else { LONG_WAIT };
        let finding = Finding::claiming((id, wait));
        Some(Finding {
            severity: if is_usual { Severity::Info } else { Severity::Warning },
            cause: format!("the taint {key} kept pods off the node"),
            summary: format!("The taint {key} kept pods off the node for {} after it was Ready. {end}{after}.", duration(wait.span.len())),
            fix: "Check that whatever removes this taint runs on the node, and tolerates the taint itself.".to_owned(),
            lost: finding.lost.filter(|_| !is_usual),
            is_about_workloads: true,
            subjects: subjects([("taint", Some(key)), ("remover", life.remover), ("pod", agent)]),
            ..finding
        })
    });
    judged.collect()
}
