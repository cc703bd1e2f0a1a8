//! A chain of facts as a cause: one clause, the links that lead to it, and the next steps.

use events::EventId;

use super::{
    clues, details, faults, known, names,
    steps::{self, Step},
    waits,
};
use crate::{
    Analysis,
    answer::Chain,
    finding::{Clue, Fact, Fault, Finding, Strength},
    model::{Condition, Goal, Timeline},
    text::{seconds, sentence},
};

pub struct Cause<'a> {
    /// A clause that names the root.
    pub summary: String,
    pub links: Vec<Link<'a>>,
    pub next: Vec<Step>,
}

pub struct Link<'a> {
    pub subject: String,
    pub summary: String,
    pub quote: Option<&'a str>,
    pub evidence: Vec<EventId>,
    /// The cause's summary already says all of it.
    pub is_repeat: bool,
    /// It is the line that proves the cause.
    pub is_proof: bool,
}

fn root<'f, 'a>(finding: &'f Finding<'a>) -> Option<&'f Clue<'a>> {
    // A line that only echoes the finding adds nothing to it.
    let least = match finding.fault {
        Fault::Symptom
        | Fault::KubeletExit { .. }
        | Fault::UnitFailed { .. }
        | Fault::CrashLoop { .. } => Strength::Context,
        Fault::BeforeKubelet { .. } | Fault::NotStarted(_) => Strength::Effect,
        _ => Strength::Pointer,
    };
    finding.root().filter(|root| root.strength >= least)
}

/// With `always_quotes`, a line is quoted even where its meaning is known.
pub fn clause<'a>(finding: &Finding<'a>, timeline: &Timeline<'a>, always_quotes: bool) -> String {
    let context = faults::clause(finding, timeline);
    let Some(root) = root(finding) else { return context };
    let first = finding.clues.first().filter(|_| matches!(finding.fault, Fault::Symptom));
    let is_alone = first.is_some_and(|first| first.quote().is_some() || std::ptr::eq(first, root));
    let known = root.quote().and_then(|quote| known::find(&quote.text));
    let party = names::party(&root.party, timeline);
    let is_own_deed = !is_alone && !matches!(root.fact, Fact::Anomaly(_)) && known.is_none();
    if is_own_deed
        && matches!(finding.fault, Fault::BeforeKubelet { .. })
        && context.ends_with(&format!(" {party}"))
    {
        return format!("{context}, {}", clues::clause_of(root, "which", timeline));
    }
    let is_subject = context.starts_with(&format!("{party} "))
        || context.starts_with(&format!("{party},"))
        || context.contains(&format!(" {party}, which"));
    let name = if is_subject && !is_alone { "it" } else { &party };
    let said = clues::clause_of(root, name, timeline);
    let why = match known.map(|error| error.meaning_for(&party)) {
        Some(meaning) if always_quotes => format!("{meaning} ({said})"),
        Some(meaning) => meaning,
        None => said,
    };
    match (is_alone, root.is_inferred) {
        (true, _) => why,
        (_, true) => format!("{context}, probably because {why}"),
        _ => format!("{context}: {why}"),
    }
}

fn ids(events: &[&events::Event]) -> Vec<EventId> {
    events.iter().map(|event| event.id).collect()
}

/// Whom a finding is about.
fn subject(finding: &Finding<'_>) -> String {
    let named = |key| finding.subjects.get(key);
    let pod = named("pod").map(|pod| format!("pod {pod}"));
    named("unit").or(named("probe")).cloned().or(pod).unwrap_or_else(|| "kubelet".to_owned())
}

impl<'a> Cause<'a> {
    pub fn of(analysis: &Analysis<'a>, chain: &Chain) -> Self {
        let (timeline, finding) = (&analysis.timeline, &analysis.findings[chain.finding]);
        let summary = clause(finding, timeline, false);
        let link = |subject, summary, evidence| Link {
            subject,
            summary,
            quote: None,
            evidence,
            is_repeat: false,
            is_proof: false,
        };
        let mut links = Vec::new();
        for wait in chain.waits.iter().map(|id| &analysis.graph[*id]) {
            let verb = if wait.is_endless { "is waiting" } else { "waited" };
            let what = format!("The node {verb} for {}.", waits::awaited(&wait.awaited));
            links.push(link("node".to_owned(), what, ids(&wait.evidence)));
        }
        for effect in chain.effects.iter().map(|index| &analysis.findings[*index]) {
            let what = sentence(&faults::clause(effect, timeline));
            links.push(link(subject(effect), what, ids(&effect.evidence)));
        }
        if !matches!(finding.fault, Fault::Symptom) {
            let details = details::details(finding, timeline);
            let is_repeat = details.is_empty();
            let what = if links.is_empty() && !is_repeat {
                details
            } else {
                faults::summary(finding, timeline)
            };
            links.push(Link { is_repeat, ..link(subject(finding), what, ids(&finding.evidence)) });
        }
        let proof = finding.quotes().first().map(|(clue, _)| clue.event.id);
        for clue in &finding.clues {
            let (name, subject) =
                (names::party(&clue.party, timeline), names::subject(&clue.party, timeline));
            let quote = clue.quote().map(|quote| &*quote.text);
            let what = match clue.symptom().filter(|_| quote.is_some()) {
                Some(symptom) => format!(
                    "{} logged{}:",
                    crate::text::capitalised(&name),
                    clues::repeats(symptom)
                ),
                None => sentence(&clues::clause(clue, timeline)),
            };
            let is_root = root(finding).is_some_and(|root| std::ptr::eq(root, clue));
            let is_bare =
                matches!(clue.fact, Fact::StepFailed(it) if it.step.is_none() && it.exit.is_none());
            let is_repeat = is_bare
                || is_root && quote.is_none_or(|text| summary.contains(clues::innermost(text)));
            let is_proof = proof == Some(clue.event.id);
            links.push(Link {
                quote,
                is_repeat,
                is_proof,
                ..link(subject, what, vec![clue.event.id])
            });
        }
        Self { summary, links, next: steps::of_finding(finding, timeline) }
    }
}

/// Why no cause is given, and what would give one.
pub fn not_found(analysis: &Analysis<'_>) -> (String, Vec<Step>) {
    let (timeline, answer) = (&analysis.timeline, &analysis.answer);
    let last = analysis.whole_path().last().filter(|last| last.end_ns == timeline.end_ns);
    let open = last.and_then(|last| last.chain.last()).map(|id| &analysis.graph[*id]);
    let first = answer.chains.first().map(|chain| &analysis.findings[chain.finding]);
    let why = match (first, open.filter(|wait| wait.is_endless), analysis.path.reached) {
        (Some(finding), ..) => sentence(&faults::clause(finding, timeline)),
        (_, Some(wait), _) => {
            let took = seconds(wait.span.len());
            format!("The node has waited {took} for {}.", waits::awaited(&wait.awaited))
        }
        _ if answer.coverage.can_hide_fault => {
            "A fault can be in what could not be read.".to_owned()
        }
        (.., Some((Goal::Registered | Goal::Healthy, _))) if answer.state.is_up() => {
            "Nothing is seen to be wrong, but the input does not show that the node works."
                .to_owned()
        }
        (.., None) if answer.state.is_up() => {
            "No error is seen to hold the node up, but the input does not show its start."
                .to_owned()
        }
        _ if answer.state.now == Condition::Unknown => {
            "No line states a fault that lasts.".to_owned()
        }
        _ => "Nothing that was seen explains it.".to_owned(),
    };
    let mut steps = Vec::new();
    if let Some(finding) = first {
        steps.extend(steps::of_finding(finding, timeline));
    } else if timeline.trace.import().is_none() {
        let party =
            answer.symptoms.first().map_or(&events::Party::Kubelet, |symptom| &symptom.party);
        steps.push(steps::read_log(party, timeline));
    }
    (why, steps)
}
