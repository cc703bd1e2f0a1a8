//! All the English of an answer. It is made from facts, and nothing reads it back.

mod anomalies;
mod cause;
mod clues;
pub mod cluster;
mod coverage;
mod details;
mod exits;
mod faults;
pub mod known;
mod names;
pub mod races;
pub mod savings;
mod state;
mod steps;
mod waits;

use events::recording::Trace;

pub use self::{
    cause::{Cause, Link, not_found},
    clues::symptom,
    coverage::{flaws, missing, notes, unjudged},
    names::{command, obstacle, party, subject},
    state::{about, state, when},
    steps::Step,
    waits::{activity, awaited, segment},
};
use crate::{
    Analysis,
    answer::{Certainty, Outcome},
    finding::Finding,
    model::Timeline,
    text::sentence,
};

/// A finding in words.
pub struct Wording {
    /// A clause that can follow "because".
    pub cause: String,
    /// What happened, and what its parties ran, waited on and lacked.
    pub summary: String,
    pub fix: String,
}

pub fn finding<'a>(finding: &Finding<'a>, timeline: &Timeline<'a>) -> Wording {
    let facts = finding.clues.iter().filter(|clue| clue.quote().is_none());
    let facts = facts.map(|clue| sentence(&clues::clause(clue, timeline)));
    let sentences: Vec<_> = [faults::summary(finding, timeline)].into_iter().chain(facts).collect();
    let steps = steps::of_finding(finding, timeline);
    Wording {
        cause: cause::clause(finding, timeline, true),
        summary: sentences.join(" "),
        fix: steps.iter().map(Step::inline).collect::<Vec<_>>().join(" "),
    }
}

/// For a finding about a file that no node has read.
pub fn file_finding(it: &Finding<'_>) -> Wording {
    static NOTHING: std::sync::LazyLock<Trace> = std::sync::LazyLock::new(Trace::default);
    finding(it, &Timeline::build(&NOTHING, 0, None))
}

pub fn cause_label(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Proven => "Cause",
        Certainty::Likely => "Likely cause",
    }
}

/// The node's state and the cause, on one line.
pub fn headline(analysis: &Analysis<'_>) -> String {
    let rest = match (analysis.answer.cause(), analysis.answer.outcome) {
        (Some(chain), _) => {
            let clause = cause::clause(&analysis.findings[chain.finding], &analysis.timeline, true);
            format!("{}: {clause}.", cause_label(chain.certainty))
        }
        (_, Outcome::Healthy) => "No fault found.".to_owned(),
        _ => format!("Cause: not found. {}", not_found(analysis).0),
    };
    format!("{} {rest}", state(analysis))
}
