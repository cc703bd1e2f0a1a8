//! A file call of the kubelet has not returned.

use std::collections::BTreeMap;

use events::{Event, Kind, LOOKUP, Mount, Nanos, PendingCall, Source};

use super::{Finding, Link, Severity, WARNING_DELAY, rule, subjects};
use crate::{
    model::{Run, Timeline},
    text::{duration, plural},
};

rule!("syscall-hang", Kernel);

struct Hang<'a> {
    event: &'a Event,
    call: &'a PendingCall,
    returned: Option<&'a Event>,
    until_ns: Nanos,
    mount: Option<(&'a Event, &'a Mount)>,
}

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for run in &timeline.runs {
        // One dead mount hangs many calls.
        let mut by_mount: BTreeMap<&str, Vec<Hang<'a>>> = BTreeMap::new();
        for hang in hangs(timeline, run) {
            by_mount
                .entry(hang.mount.map_or(&hang.call.subject, |(_, mount)| &mount.mount_point))
                .or_default()
                .push(hang);
        }
        findings.extend(by_mount.values().filter_map(|hangs| judge(run, hangs)));
    }
    findings
}

fn hangs<'a>(timeline: &Timeline<'a>, run: &Run<'a>) -> Vec<Hang<'a>> {
    // Each call's last report. A connect is meant to block.
    let reports: BTreeMap<_, _> = run
        .calls
        .iter()
        .filter_map(|event| match &event.kind {
            Kind::CallPending(call) if !["connect", "bind", LOOKUP].contains(&&*call.call) => {
                Some(((event.at_ns, &call.subject), (*event, &**call)))
            }
            _ => None,
        })
        .collect();
    let events = &timeline.trace.events;
    let hang = |(event, call): (&'a Event, &'a PendingCall)| {
        let mut same_start = events[events.partition_point(|other| other.at_ns < event.at_ns)..]
            .iter()
            .take_while(|other| other.at_ns == event.at_ns);
        let returned = same_start.find(|other| {
            other.pid == event.pid
                && (other.file_call().is_some() || matches!(other.kind, Kind::Symlink(_)))
        });
        let until_ns = match returned.and_then(Event::file_call) {
            Some(done) => event.at_ns.saturating_add(done.duration_ns),
            None if returned.is_some()
                || timeline.has_gap(&[Source::Kernel], event.at_ns, run.end_ns) =>
            {
                call.seen_until_ns
            }
            None => run.end_ns,
        };
        let mount = timeline
            .host
            .mounts
            .iter()
            .rfind(|(seen, mount)| mount.path == call.subject && seen.at_ns <= until_ns)
            .copied();
        Hang { event, call, returned, until_ns: until_ns.min(run.end_ns).max(event.at_ns), mount }
    };
    let is_long = |hang: &Hang<'a>| {
        hang.until_ns - hang.event.at_ns - run.stopped_ns(hang.event.at_ns, hang.until_ns)
            >= WARNING_DELAY
    };
    reports.into_values().map(hang).filter(is_long).collect()
}

fn judge<'a>(run: &Run<'a>, hangs: &[Hang<'a>]) -> Option<Finding<'a>> {
    let Hang { event, call, returned, mount, .. } =
        *hangs.iter().max_by_key(|hang| hang.until_ns - hang.event.at_ns)?;
    let until_ns = hangs.iter().find(|hang| hang.event.id == event.id)?.until_ns;
    let ongoing = returned.is_none() && until_ns == run.end_ns && run.exit.is_none();
    let (path, took) = (&call.subject, duration(until_ns - event.at_ns));
    let place = mount
        .map(|(_, mount)| {
            format!(
                " It is on {}, a mount of {} ({}).",
                mount.mount_point, mount.device, mount.fs_type
            )
        })
        .unwrap_or_default();
    let others = if hangs.len() > 1 {
        format!(" {} hung there too.", plural(hangs.len() - 1, "other call"))
    } else {
        String::new()
    };
    Some(Finding {
        severity: if ongoing { Severity::Error } else { Severity::Warning },
        cause: format!("the kubelet's {} of {path} hung", call.call),
        summary: format!("The kubelet's {} of {path} {} {took}.{place}{others}", call.call, if ongoing { "has not returned in" } else { "hung for" }),
        fix: "Revive or unmount that filesystem (`umount -f`), and keep network filesystems out of the kubelet's paths.".to_owned(),
        lost: Some((event.at_ns, until_ns)),
        holds_up: vec![Link::AnyPod, Link::Registration],
        ongoing,
        evidence: [Some(event), returned, mount.map(|(seen, _)| seen)].into_iter().flatten().collect(),
        subjects: subjects([("path", Some(path)), ("call", Some(&call.call)), ("mount", mount.map(|(_, mount)| &*mount.mount_point))]),
        ..Finding::default()
    })
}
