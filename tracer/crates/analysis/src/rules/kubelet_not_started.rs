//! The kubelet's unit is idle, and nothing is starting it.

use events::{Event, Idle, Party, Span, Unit, name_of};

use super::{Case, subjects};
use crate::{
    finding::{Finding, Focus, Lead, Severity},
    model::Timeline,
};

rule!("kubelet-not-started", Systemd);

fn find<'a>(Case { timeline, findings, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    if !timeline.runs.is_empty()
        || findings.iter().any(|finding| finding.ongoing && !finding.claims.is_empty())
    {
        return Vec::new();
    }
    let latest = timeline.host.units.values().filter_map(|history| history.last());
    let idle = latest.filter(|(_, unit)| unit.is_kubelet && unit.is_inactive() && !unit.has_job);
    idle.map(|(event, unit)| describe(timeline, event, unit)).collect()
}

fn describe<'a>(timeline: &Timeline<'a>, event: &'a Event, unit: &Unit) -> Finding<'a> {
    let name = &unit.name;
    let (state, fix) = match unit.idle {
        Some(Idle::Masked) => ("is masked", format!("Run `systemctl unmask {name}`.")),
        Some(Idle::Invalid) => (
            "has a file that systemd refuses",
            "Correct the unit's file, and reload systemd.".to_owned(),
        ),
        Some(Idle::Skipped) => (
            "was skipped, since a condition of it does not hold",
            "Meet the condition, or remove it.".to_owned(),
        ),
        Some(Idle::Disabled) => (
            "is disabled, and nothing has started it",
            format!("Run `systemctl enable --now {name}`, or mend whatever should start it."),
        ),
        None if unit.started_ns.is_some() => (
            "was stopped, and nothing has started it again",
            format!("Run `systemctl start {name}`."),
        ),
        None => (
            "has not been started",
            format!("Run `systemctl start {name}`, and mend whatever kept the boot from doing so."),
        ),
    };
    // Whoever watches live is likely about to start it.
    let is_settled = timeline.trace.complete || !matches!(unit.idle, None | Some(Idle::Disabled));
    Finding {
        severity: if is_settled { Severity::Error } else { Severity::Info },
        cause: format!("{name} {state}"),
        summary: format!("{name} {state}."),
        fix,
        ongoing: true,
        is_open: true,
        leads: vec![Lead {
            party: Party::Unit(name.clone()),
            span: Span::new(0, timeline.end_ns),
            focus: Focus::LastWords,
        }],
        evidence: vec![event],
        subjects: subjects([
            ("unit", Some(name)),
            ("reason", unit.idle.as_ref().map(name_of).as_deref()),
        ]),
        ..Finding::default()
    }
}
