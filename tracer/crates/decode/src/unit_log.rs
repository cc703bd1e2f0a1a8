//! Rebuilds the states of units from systemd's lines. They tell no ordering, but for a requirement that failed.

use std::collections::BTreeMap;

use events::{Nanos, SECOND, Unit, UnitFailure};

use crate::{journal::Entry, layout, log::between};

const MAX_UNITS: usize = 1024;
/// Before version 250, systemd's lines give only a unit's description.
const DESCRIPTIONS: [(&str, &str); 4] = [
    ("ubelet", "kubelet.service"),
    ("containerd container runtime", "containerd.service"),
    ("containerd daemon", "containerd.service"),
    ("cloud user/final scripts", "cloud-final.service"),
];
const VERBS: [(&str, &str); 4] = [
    ("Starting ", "activating"),
    ("Started ", "active"),
    ("Finished ", "active"),
    ("Failed to start ", "failed"),
];

#[derive(Default)]
pub struct UnitLog(BTreeMap<String, Unit>);

fn is_unit(word: &str) -> bool {
    word.ends_with(".service") && !word.contains(' ')
}

/// The service that one of systemd's lines is about.
pub fn subject(message: &str) -> Option<&str> {
    let Some(rest) = VERBS
        .iter()
        .map(|(verb, _)| *verb)
        .chain(["Stopping "])
        .find_map(|verb| message.strip_prefix(verb))
    else {
        return message.split_once(": ").map(|(name, _)| name).filter(|name| is_unit(name));
    };
    let described = || {
        DESCRIPTIONS
            .iter()
            .find(|(words, _)| {
                rest.trim_end_matches('.').ends_with(words)
                    || rest.starts_with(&format!("k{words}:"))
            })
            .map(|(_, name)| *name)
    };
    rest.trim_end_matches('.').split(' ').next().filter(|name| is_unit(name)).or_else(described)
}

impl UnitLog {
    /// The unit that began to start last and has not finished: the likeliest writer of a line that names none.
    pub fn starting(&self) -> Option<&str> {
        let starting = self.0.values().filter(|unit| unit.is_activating() && unit.has_job);
        starting.max_by_key(|unit| unit.started_ns).map(|unit| &*unit.name)
    }

    /// systemd gives up on a unit's dependants in the instant of its failure.
    fn just_failed(&self, at_ns: Nanos) -> Option<String> {
        let failed = self
            .0
            .values()
            .filter(|unit| unit.has_failed() && unit.ended_ns >= Some(at_ns - SECOND));
        failed.max_by_key(|unit| unit.ended_ns).map(|unit| unit.name.clone())
    }

    /// The unit's state, if this line changes it.
    pub fn read(&mut self, entry: &Entry<'_>) -> Option<Unit> {
        let name = entry.unit.filter(|name| {
            entry.is_systemds() && (self.0.len() < MAX_UNITS || self.0.contains_key(*name))
        })?;
        let lacks_one = entry.message.contains("/start failed with result 'dependency'");
        let lacking = lacks_one.then(|| self.just_failed(entry.at_ns)).flatten();
        let unit = self.0.entry(name.to_owned()).or_insert_with(|| Unit {
            name: name.to_owned(),
            is_kubelet: layout::UNITS.contains(&name),
            is_runtime: layout::RUNTIMES.iter().any(|(unit, ..)| *unit == name),
            may_start_kubelet: layout::LAUNCHERS.iter().any(|(unit, _)| *unit == name),
            ..Unit::default()
        });
        if let Some(other) = lacking {
            (unit.requires, unit.after) = (vec![other.clone()], vec![other]);
            (unit.state, unit.has_job) = ("inactive".to_owned(), false);
            return Some(unit.clone());
        }
        let (text, at_ns): (_, Nanos) = (entry.message, entry.at_ns);
        let result = between(text, "Failed with result '", "'");
        let state = match VERBS.iter().find(|(verb, _)| text.starts_with(verb)) {
            Some((_, state)) => state,
            None if !result.is_empty() => "failed",
            None => return None,
        };
        if state == "activating" || (state == "active" && !unit.has_job) {
            unit.started_ns = Some(at_ns);
        }
        if !result.is_empty() && result.len() < 32 {
            let restarts = unit.failure.as_ref().map_or(0, |failure| failure.restarts + 1);
            unit.failure = Some(UnitFailure {
                result: result.to_owned(),
                restarts,
                step: None,
                line: None,
                exit: None,
            });
        }
        unit.failure = unit.failure.take().filter(|_| state != "active");
        (unit.state, unit.has_job) = (state.to_owned(), state == "activating");
        unit.ended_ns = (!unit.has_job).then_some(at_ns);
        Some(unit.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_known_by_its_name_or_its_description() {
        for text in [
            "Started kubelet.service - x.",
            "Starting Kubernetes Kubelet...",
            "Started kubelet: The Kubernetes Node Agent.",
            "kubelet.service: Succeeded.",
            "Started kubelet.service.",
        ] {
            assert_eq!(subject(text), Some("kubelet.service"), "{text}");
        }
        assert_eq!(subject("Starting Prepare the Kubelet's disks..."), None);
    }
}
