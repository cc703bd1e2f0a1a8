//! Rules that name causes, one to a file. No I/O and no clock.

mod blocked_before_kubelet;
mod certificate_not_valid;
mod clock_step;
mod cni_config_late;
pub mod config_invalid;
mod file_changed_after_read;
mod hostname_changed_after_read;
mod inotify_exhausted;
mod kubelet_restart_loop;
mod manifest_missed_by_watch;
pub mod manifest_shadowed;
mod manifest_watch_lost;
mod mounted_over;
mod node_address_flap;
mod node_informer_wait;
mod node_network_missing;
mod order;
mod pod_cidr_changed;
mod readyz_check_slow;
mod registration_slow;
mod runtime_not_ready;
mod static_pod_stuck;
mod syscall_hang;

use std::collections::BTreeMap;

use events::{Actor, Basis, Event, Nanos, PodDefinition, SECOND, Source, name_of, vocabulary};

use crate::model::Timeline;

pub struct Rule {
    pub id: &'static str,
    /// What `kstrace explain` prints.
    pub page: &'static str,
    /// It can be judged with all the sources of any one of these sets.
    needs: &'static [&'static [Source]],
    find: for<'a> fn(&Timeline<'a>) -> Vec<Finding<'a>>,
}

/// Declares a file's rule, whose page is `pages/ID.md`, and the sources that it needs.
macro_rules! rule {
    ($id:literal, $($($source:ident)&+)|+) => {
        pub const RULE: super::Rule = super::Rule {
            id: $id,
            page: include_str!(concat!("pages/", $id, ".md")),
            needs: &[$(&[$(events::Source::$source),+]),+],
            find,
        };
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
    kubelet_restart_loop::RULE,
    blocked_before_kubelet::RULE,
    runtime_not_ready::RULE,
    cni_config_late::RULE,
    registration_slow::RULE,
    clock_step::RULE,
    certificate_not_valid::RULE,
    file_changed_after_read::RULE,
    node_network_missing::RULE,
    inotify_exhausted::RULE,
    syscall_hang::RULE,
    mounted_over::RULE,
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
    AnyPod,
    PodNetwork,
    Registration,
    Certificates,
    /// The kubelet's staying up, where it would exit for this reason.
    Exit(&'static str),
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
    /// The part of `lost` that is not this fault's, as when a signal had stopped the kubelet.
    pub stopped_ns: Nanos,
    /// The part of `lost` that is counted under another rule.
    pub shared_ns: Nanos,
    /// What the fault holds up, and what this finding is a symptom of being held up.
    pub holds_up: Vec<Link>,
    pub waits_on: Vec<Link>,
    /// It was not cured before the recording ended.
    pub ongoing: bool,
    /// It rests on state that was read after the fact.
    pub rebuilt: bool,
    pub evidence: Vec<&'a Event>,
    pub caused_by: Option<&'static str>,
    pub subjects: BTreeMap<&'static str, String>,
}

impl Finding<'_> {
    pub fn lost_ns(&self) -> Option<Nanos> {
        self.lost
            .map(|(from_ns, to_ns)| (to_ns - from_ns - self.stopped_ns - self.shared_ns).max(0))
    }
}

/// The subjects that have a value.
fn subjects<const N: usize>(
    pairs: [(&'static str, Option<&str>); N],
) -> BTreeMap<&'static str, String> {
    pairs.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned()))).collect()
}

/// " by PROGRAM (pid N)", when that is known.
fn by(writer: Option<(&Event, &Actor)>) -> String {
    writer
        .map(|(event, actor)| format!(" by {}", crate::text::actor(event, actor)))
        .unwrap_or_default()
}

fn comm<'a>(writer: Option<(&Event, &'a Actor)>) -> Option<&'a str> {
    writer?.1.comm.as_deref()
}

/// Every finding, the gravest and costliest first, and each cause before its effects.
pub fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for rule in RULES {
        findings.extend((rule.find)(timeline).into_iter().map(|mut finding| {
            finding.evidence.sort_by_key(|event| (event.at_ns, event.id));
            finding.evidence.dedup_by_key(|event| event.id);
            let is_past = finding.lost.is_some_and(|(from_ns, _)| from_ns < timeline.start_ns);
            let rebuilt =
                is_past && finding.evidence.iter().any(|event| event.basis == Basis::Rebuilt);
            Finding { id: rule.id, rebuilt: rebuilt || finding.rebuilt, ..finding }
        }));
    }
    order::arrange(findings)
}

/// The rules that found nothing but could not have, each with what it lacked.
pub fn unjudged(timeline: &Timeline<'_>, findings: &[Finding<'_>]) -> Vec<(&'static str, String)> {
    let (Some(last), start) = (timeline.runs.last(), timeline.first_start()) else {
        return Vec::new();
    };
    let lack = |source: &Source| match source {
        Source::Kernel if !timeline.runs.iter().any(|run| run.start_seen) => {
            Some("the start was not traced".to_owned())
        }
        // There is nothing there to judge.
        Source::Api if last.is_standalone() => None,
        Source::Manifests if last.manifest_path().is_none() => None,
        Source::Log if start.is_none() => Some("the log of the start was not found".to_owned()),
        source => (!timeline.has_worked(*source))
            .then(|| format!("the source {} did not run", name_of(source))),
    };
    let rules = RULES.iter().filter(|rule| findings.iter().all(|finding| finding.id != rule.id));
    let reason = |rule: &Rule| {
        rule.needs
            .iter()
            .map(|set| set.iter().find_map(lack))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    };
    rules.filter_map(|rule| Some((rule.id, reason(rule)?))).collect()
}
