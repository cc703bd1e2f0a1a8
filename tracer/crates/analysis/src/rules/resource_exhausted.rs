//! A disk that the start needs has no space or inodes left, or no process can be made.

use std::collections::BTreeMap;

use events::{Event, NodeObject, Resource, Supply, condition, name_of};

use super::{Case, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    model::Timeline,
    text::{self, count},
};

rule!("resource-exhausted", Pressure);

fn find<'a>(Case { timeline, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let mut histories: BTreeMap<_, Vec<(&Event, &Supply)>> = BTreeMap::new();
    for (event, supply) in &timeline.parties.supplies {
        histories.entry((supply.resource, &supply.place)).or_default().push((event, supply));
    }
    histories.values().filter_map(|history| judge(timeline, history)).collect()
}

fn judge<'a>(timeline: &Timeline<'a>, history: &[(&'a Event, &Supply)]) -> Option<Finding<'a>> {
    let (event, supply) = history
        .iter()
        .filter(|(_, supply)| supply.is_low())
        .min_by_key(|(_, supply)| !supply.is_used_up())?;
    let Supply { resource, place, free, total } = supply;
    let has_pressure = |node: &NodeObject| {
        ["DiskPressure", "PIDPressure"]
            .iter()
            .any(|name| condition(&node.conditions, name).is_some_and(|it| it.holds))
    };
    let pressure =
        timeline.cluster.nodes.iter().find(|(_, node)| has_pressure(node)).map(|(event, _)| *event);
    let (cause, left) = match resource {
        Resource::Space => (
            format!("the disk of {place} is full"),
            format!("{} of {} are", text::bytes(*free), text::bytes(*total)),
        ),
        Resource::Inodes => (
            format!("the disk of {place} is out of inodes"),
            format!("{} of {} are", count(*free), count(*total)),
        ),
        _ => (
            format!("the pids under {place} are used up"),
            format!("{} of {} are", count(*free), count(*total)),
        ),
    };
    let effect = if pressure.is_some() {
        " The kubelet reports pressure, and refuses or evicts pods."
    } else {
        ""
    };
    Some(Finding {
        severity: if supply.is_used_up() || pressure.is_some() {
            Severity::Warning
        } else {
            Severity::Info
        },
        summary: format!(
            "{}{}: {left} free.{effect}",
            if supply.is_used_up() { "" } else { "Nearly: " },
            text::sentence(&cause).trim_end_matches('.')
        ),
        cause,
        fix: "Free some, or raise the limit.".to_owned(),
        holds_up: Vec::from_iter(supply.is_used_up().then_some(Link::Storage)),
        ongoing: history.last().is_some_and(|(_, supply)| supply.is_low()),
        evidence: pressure.into_iter().chain([*event]).collect(),
        subjects: subjects([("resource", Some(&name_of(resource))), ("place", Some(place))]),
        ..Finding::default()
    })
}
