//! The container runtime is not there for the kubelet, or the two disagree on the cgroup driver.

use events::{RUNTIME_READY, Reason, Topic, condition};

use super::{Case, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    model::{Run, Timeline},
    text::duration,
    waits::{Awaited, Subject, Wait, WaitId},
    words,
};

rule!("runtime-not-ready", Kernel | Cri);

/// From this release on, the kubelet takes the driver that the runtime announces.
const ADOPTS_DRIVER: u32 = 31;

fn find<'a>(Case { timeline, graph, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let outages =
        graph.waits_of(Subject::Runtime).filter_map(|(id, wait)| outage(timeline, id, wait));
    outages.chain(driver_mismatch(timeline)).collect()
}

fn outage<'a>(timeline: &Timeline<'a>, id: WaitId, wait: &Wait<'a>) -> Option<Finding<'a>> {
    let (took, mut finding) = (duration(wait.span.len()), Finding::claiming((id, wait)));
    if wait.is_endless && finding.is_warning() {
        finding.severity = Severity::Error;
    }
    finding.holds_up = vec![Link::Exit(Reason::Runtime), Link::AnyPod, Link::Registration];
    finding.is_open = true;
    finding.waits_on = vec![Link::Runtime];
    Some(match wait.awaited {
        Awaited::RuntimeSocket(socket, trouble) => {
            let trouble = words::runtime_trouble(trouble);
            Finding {
                cause: format!("the runtime's socket {socket} {trouble}"),
                summary: format!("The kubelet could not use its container runtime for {took}: {socket} {trouble}."),
                fix: "Order the kubelet after the runtime's unit. Check the runtime's CRI plugin, and the kubelet's containerRuntimeEndpoint.".to_owned(),
                subjects: subjects([("socket", Some(socket))]),
                ..finding
            }
        }
        Awaited::RuntimeReady(runtime) => {
            let (name, reason) =
                (&runtime.name, &condition(&runtime.conditions, RUNTIME_READY)?.reason);
            Finding {
                cause: format!("{name} said that it was not ready"),
                summary: format!("{name} answered that it was not ready ({reason}) for {took}."),
                fix: format!("Mend what {name} reports."),
                subjects: subjects([
                    ("socket", timeline.runs.last().and_then(Run::runtime_socket)),
                    ("reason", Some(reason)),
                ]),
                ..finding
            }
        }
        _ => return None,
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
        // The kubelet takes any other word for cgroupfs.
        ((ours == "systemd") != (theirs == "systemd") && !is_adopted && has_connected)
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
