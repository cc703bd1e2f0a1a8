//! Rules that name causes, one to a file. No I/O and no clock.

pub mod config_invalid;
mod hostname_changed_after_read;
mod manifest_missed_by_watch;
pub mod manifest_shadowed;
mod manifest_watch_lost;
mod node_address_flap;
mod node_informer_wait;
mod pod_cidr_changed;
mod readyz_check_slow;
mod static_pod_stuck;

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    event::{Event, Nanos, PodDefinition, SECOND, vocabulary},
    timeline::Timeline,
};

pub struct Rule {
    pub id: &'static str,
    /// What `kstrace explain` prints.
    pub page: &'static str,
    find: for<'a> fn(&Timeline<'a>) -> Vec<Finding<'a>>,
}

/// Declares a file's rule, whose page is `pages/ID.md`.
macro_rules! rule {
    ($id:literal) => {
        pub const RULE: super::Rule =
            super::Rule { id: $id, page: include_str!(concat!("pages/", $id, ".md")), find };
    };
}
use rule;

pub const RULES: &[Rule] = &[
    manifest_missed_by_watch::RULE,
    hostname_changed_after_read::RULE,
    node_informer_wait::RULE,
    static_pod_stuck::RULE,
    node_address_flap::RULE,
    pod_cidr_changed::RULE,
    config_invalid::RULE,
    manifest_shadowed::RULE,
    manifest_watch_lost::RULE,
    readyz_check_slow::RULE,
];

/// A file that is wrong for less than this was caught in the middle of being written.
const SETTLED: Nanos = 2 * SECOND;
/// An avoidable delay of this much is a warning.
const WARNING_DELAY: Nanos = 5 * SECOND;

vocabulary! {
    #[derive(Copy, Default, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum Severity {
        #[default]
        Info,
        Warning,
        Error,
    }
}

impl Severity {
    fn of_delay(delay: Nanos) -> Self {
        if delay >= WARNING_DELAY { Self::Warning } else { Self::Info }
    }
}

/// Ties an effect to its cause.
#[derive(Clone, PartialEq)]
pub enum Link {
    Pod(String),
    /// A control plane program on this node.
    Component(String),
}

impl Link {
    fn all_of(pod: &PodDefinition) -> Vec<Self> {
        [Self::Pod(pod.name.clone())]
            .into_iter()
            .chain(pod.component.clone().map(Self::Component))
            .collect()
    }
}

#[derive(Default)]
pub struct Finding<'a> {
    /// Filled in from the rule.
    pub id: &'static str,
    pub severity: Severity,
    /// A short clause that can follow "because".
    pub cause: String,
    pub summary: String,
    pub fix: String,
    /// The interval that the fault cost, if it is a delay.
    pub lost: Option<(Nanos, Nanos)>,
    /// The part of `lost` in which a signal had stopped the kubelet, which is not this fault's.
    pub stopped_ns: Nanos,
    /// What the fault holds up, and what this finding is a symptom of being held up.
    pub holds_up: Vec<Link>,
    pub waits_on: Option<Link>,
    /// It was not cured before the recording ended.
    pub ongoing: bool,
    pub evidence: Vec<&'a Event>,
    pub caused_by: Option<&'static str>,
    pub subjects: BTreeMap<&'static str, String>,
}

impl Finding<'_> {
    pub fn lost_ns(&self) -> Option<Nanos> {
        self.lost.map(|(from_ns, to_ns)| to_ns - from_ns - self.stopped_ns)
    }
}

/// Every finding, the gravest and costliest first, and each cause before its effects.
pub fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for rule in RULES {
        findings.extend((rule.find)(timeline).into_iter().map(|mut finding| {
            finding.evidence.sort_by_key(|event| (event.at_ns, event.id));
            finding.evidence.dedup_by_key(|event| event.id);
            Finding { id: rule.id, ..finding }
        }));
    }
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.lost_ns())));
    causes_first(findings)
}

impl Finding<'_> {
    fn causes(&self, effect: &Self) -> bool {
        let overlaps = self
            .lost
            .zip(effect.lost)
            .is_some_and(|(cause, effect)| cause.0 < effect.1 && effect.0 < cause.1);
        self.id != effect.id
            && self.severity >= Severity::Warning
            && overlaps
            && effect.waits_on.as_ref().is_some_and(|link| self.holds_up.contains(link))
    }
}

fn causes_first(mut findings: Vec<Finding<'_>>) -> Vec<Finding<'_>> {
    let cause_of = |effect: &Finding<'_>| {
        effect
            .waits_on
            .as_ref()
            .and_then(|_| findings.iter().position(|cause| cause.causes(effect)))
    };
    let causes: Vec<Option<usize>> = findings.iter().map(cause_of).collect();
    // A chain takes the place of its gravest member, and runs from its root.
    let chain =
        |index: usize| std::iter::successors(Some(index), |index| causes[*index]).take(RULES.len());
    let mut ranks: Vec<usize> = (0..findings.len()).collect();
    for index in 0..findings.len() {
        findings[index].caused_by = causes[index].map(|cause| findings[cause].id);
        let root = chain(index).last().unwrap_or(index);
        ranks[root] = ranks[root].min(index);
    }
    let mut ordered: Vec<_> = findings.into_iter().enumerate().collect();
    ordered.sort_by_key(|(index, _)| {
        (ranks[chain(*index).last().unwrap_or(*index)], chain(*index).count())
    });
    ordered.into_iter().map(|(_, finding)| finding).collect()
}
