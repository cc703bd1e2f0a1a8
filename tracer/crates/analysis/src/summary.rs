//! Phrases about an analysis that comparisons and outputs share.

use std::collections::BTreeMap;

use events::recording::Trace;

use crate::{Analysis, model::Timeline, text::plural};

/// What a reader must know before trusting the rest.
pub fn flaws(trace: &Trace) -> Vec<String> {
    let incomplete = (!trace.complete).then(|| "incomplete: it has no end marker".to_owned());
    let damaged = (trace.damaged_frames > 0).then(|| {
        format!("damaged: {} could not be read", plural(trace.damaged_frames as usize, "frame"))
    });
    incomplete.into_iter().chain(damaged).collect()
}

pub fn node_name<'t>(timeline: &'t Timeline<'_>) -> Option<&'t str> {
    timeline.runs.iter().rev().find_map(|run| run.node_name.as_deref())
}

/// The rules that could not be judged, by what they lacked.
pub fn unjudged(analysis: &Analysis<'_>) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (id, reason) in &analysis.unjudged {
        by_reason.entry(reason).or_default().push(id);
    }
    by_reason
        .into_iter()
        .map(|(reason, ids)| format!("Since {reason}: {}.", ids.join(", ")))
        .collect()
}

/// What was passed over, which is no flaw.
pub fn newer_events(trace: &Trace) -> Option<String> {
    let (count, verb) = (trace.newer.len(), if trace.newer.len() == 1 { "is" } else { "are" });
    (count > 0).then(|| {
        format!(
            "{} {verb} of a newer kind, which a later kstrace would use.",
            plural(count, "event")
        )
    })
}
