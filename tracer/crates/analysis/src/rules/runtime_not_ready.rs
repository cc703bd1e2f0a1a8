//! The container runtime is not there for the kubelet, or the two disagree on the cgroup driver.

use events::{Event, Kind, Nanos, Source, SourceFault, Topic, condition};

use super::{Finding, Link, Severity, rule, subjects};
use crate::{
    model::{Run, Timeline},
    text::duration,
};

rule!("runtime-not-ready", Kernel | Cri);

/// From this release on, the kubelet takes the driver that the runtime announces.
const ADOPTS_DRIVER: u32 = 31;

/// What an event shows of the runtime: a clause if it is down, and `None` if it is up.
type Sign<'a> = (&'a Event, Option<&'static str>);

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    let mut signs: Vec<Sign<'a>> =
        timeline.runs.iter().flat_map(|run| signs_of(timeline, run)).collect();
    signs.sort_by_key(|(event, _)| event.at_ns);
    let spells = signs.split_inclusive(|(_, trouble)| trouble.is_none());
    let mut findings: Vec<_> = spells.filter_map(|spell| outage(timeline, spell)).collect();
    findings.extend(not_ready(timeline));
    findings.extend(driver_mismatch(timeline));
    findings
}

fn socket<'a>(run: &Run<'a>) -> Option<&'a str> {
    run.settings().map(|settings| settings.runtime_endpoint.trim_start_matches("unix://"))
}

fn signs_of<'a>(timeline: &Timeline<'a>, run: &Run<'a>) -> Vec<Sign<'a>> {
    let connected = run
        .first_logged(Topic::RuntimeConnected)
        .map(|mark| mark.event)
        .or(run.first_listing.filter(|_| run.logs.is_empty()));
    let gave_up = run
        .logged(Topic::Fatal)
        .find(|(_, line)| line.field("reason") == Some("runtime"))
        .map(|(event, _)| event);
    let dials = run.calls.iter().filter_map(|event| match &event.kind {
        Kind::Connect(call) if Some(&*call.address) == socket(run) => Some((*event, call.result)),
        _ => None,
    });
    // A kubelet with a built-in runtime dials this socket only as cAdvisor tries every runtime's.
    if dials.clone().all(|(_, result)| result < 0) && connected.is_some() && run.start_seen {
        return connected.map(|event| (event, None)).into_iter().collect();
    }
    let has_stalled = |dial: &Event| {
        let until_ns = connected.map_or(run.end_ns, |connected| connected.at_ns);
        let changes = timeline.sources.get(&Source::Cri).map_or(&[][..], |state| &state.history);
        let timed_out = |event: &&Event| {
            matches!(&event.kind, Kind::SourceStatus { fault: Some(SourceFault::Silent), .. })
        };
        changes
            .iter()
            .any(|event| timed_out(event) && (dial.at_ns..until_ns).contains(&event.at_ns))
    };
    let signs = dials.map(|(event, result)| match -result {
        0 if gave_up.is_some() => (event, Some("does not serve CRI")),
        0 => (event, has_stalled(event).then_some("does not answer")),
        libc::ENOENT => (event, Some("does not exist")),
        _ => (event, Some("refuses connections")),
    });
    let without_calls =
        gave_up.filter(|_| !run.start_seen).map(|_| (run.exec, Some("did not answer")));
    signs
        .chain(without_calls)
        .chain(gave_up.map(|event| (event, Some("did not answer"))))
        .chain(connected.map(|event| (event, None)))
        .collect()
}

fn base<'a>(timeline: &Timeline<'a>, from_ns: Nanos, cured: Option<&'a Event>) -> Finding<'a> {
    let to_ns = cured
        .map_or(
            timeline
                .runs
                .last()
                .filter(|run| !run.has_failed())
                .map_or(timeline.end_ns, |run| run.end_ns),
            |cured| cured.at_ns,
        )
        .max(from_ns);
    let severity = Severity::of_delay(to_ns - from_ns);
    Finding {
        severity: if cured.is_none() && severity > Severity::Info {
            Severity::Error
        } else {
            severity
        },
        lost: Some((from_ns, to_ns)),
        holds_up: vec![Link::Exit("runtime"), Link::AnyPod, Link::Registration],
        ongoing: cured.is_none(),
        evidence: cured.into_iter().collect(),
        ..Finding::default()
    }
}

fn outage<'a>(timeline: &Timeline<'a>, spell: &[Sign<'a>]) -> Option<Finding<'a>> {
    let (first, trouble) =
        spell.first().and_then(|(event, trouble)| Some((*event, (*trouble)?)))?;
    let cured = spell.last().filter(|(_, trouble)| trouble.is_none()).map(|(event, _)| *event);
    let run =
        timeline.runs.iter().find(|run| Some(run.pid) == first.pid && first.at_ns <= run.end_ns)?;
    let socket = socket(run).or_else(|| timeline.runs.iter().rev().find_map(socket))?;
    // A run that dies of it has lost all its time, not only that since its first try.
    let mut finding = base(
        timeline,
        if run.has_failed() && run.first_listing.is_none() { run.exec.at_ns } else { first.at_ns },
        cured,
    );
    let (from_ns, to_ns) = finding.lost?;
    finding.evidence.push(first);
    (!timeline.has_gap(&[Source::Kernel], from_ns, to_ns)).then(|| Finding {
        cause: format!("the runtime's socket {socket} {trouble}"),
        summary: format!("The kubelet could not use its container runtime for {}: {socket} {trouble}.", duration(to_ns - from_ns)),
        fix: "Order the kubelet after the runtime's unit, and check that unit's log, its CRI plugin, and the kubelet's containerRuntimeEndpoint.".to_owned(),
        subjects: subjects([("socket", Some(socket))]),
        ..finding
    })
}

fn not_ready<'a>(timeline: &Timeline<'a>) -> Option<Finding<'a>> {
    let failing = |runtime: &'a events::Runtime| {
        condition(&runtime.conditions, "RuntimeReady").filter(|condition| !condition.holds)
    };
    let (first, runtime, condition) = timeline
        .cluster
        .runtime
        .iter()
        .find_map(|(event, runtime)| Some((*event, *runtime, failing(runtime)?)))?;
    let mut finding =
        base(timeline, first.at_ns, timeline.cluster.condition_cured("RuntimeReady", first.at_ns)?);
    finding.evidence.push(first);
    Some(Finding {
        cause: format!("{} said that it was not ready", runtime.name),
        summary: format!(
            "{} answered that it was not ready ({}) for {}.",
            runtime.name,
            condition.reason,
            duration(finding.lost_ns()?)
        ),
        fix: "Read the runtime's own log.".to_owned(),
        subjects: subjects([
            ("socket", timeline.runs.last().and_then(socket)),
            ("reason", Some(&condition.reason)),
        ]),
        ..finding
    })
}

fn driver_mismatch<'a>(timeline: &Timeline<'a>) -> Option<Finding<'a>> {
    let differs = |run: &Run<'a>| {
        let (config, settings) = run
            .config
            .filter(|(_, settings)| settings.layout.is_none() || !settings.files.is_empty())?;
        let (event, runtime) =
            *timeline.cluster.runtime.iter().rfind(|(event, _)| event.at_ns <= run.end_ns)?;
        let (ours, theirs) =
            (settings.cgroup_driver.as_deref()?, runtime.cgroup_driver.as_deref()?);
        let is_adopted =
            runtime.announces_driver && run.minor().is_none_or(|minor| minor >= ADOPTS_DRIVER);
        let has_connected = run.first_listing.is_some()
            || run.first_logged(Topic::RuntimeConnected).is_some()
            || !run.start_seen;
        (ours != theirs && !is_adopted && has_connected)
            .then_some((config, settings, event, runtime, ours, theirs))
    };
    let (config, settings, event, runtime, ours, theirs) =
        timeline.runs.iter().find_map(differs)?;
    Some(Finding {
        severity: Severity::Warning,
        cause: format!("the kubelet's cgroup driver is {ours} and {}'s is {theirs}", runtime.name),
        summary: format!("The kubelet's cgroup driver is {ours}, and {}'s is {theirs}. Pods then fail to start, or are killed and started again.", runtime.name),
        fix: "Set cgroupDriver in the kubelet's config and SystemdCgroup in the runtime's to the same driver; on systemd, use systemd.".to_owned(),
        holds_up: vec![Link::AnyPod],
        ongoing: timeline.runs.last().and_then(differs).is_some(),
        evidence: vec![config, event],
        subjects: subjects([("kubelet_driver", Some(ours)), ("runtime_driver", Some(theirs)), ("file", settings.config_file.as_deref())]),
        ..Finding::default()
    })
}
