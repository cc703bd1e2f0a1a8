//! A wait on either path that is long or has no end, and that no other rule accounts for.

use std::collections::BTreeMap;

use events::{Nanos, Span};

use super::{Case, subjects};
use crate::{
    finding::{Clue, Fact, Fault, Finding, Link, Severity, Strength},
    limits::{LONG_WAIT, NOTABLE_WAIT, UNUSUAL_WAIT},
    links::{self, leads},
    model::Timeline,
    path::{Segment, SegmentKind},
    rank::claims,
    symptoms::{Familiarity, Trouble},
    waits::{Awaited, Subject, Wait, WaitId},
};

rule!("long-wait", Kernel | Log | Systemd);

fn find<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let (mut findings, claimed) = (Vec::new(), claims::Claims::of(case.findings));
    for (path, is_after_ready) in
        [(&case.path.segments, false), (&case.workload_path.segments, true)]
    {
        let mut by_wait: BTreeMap<WaitId, Vec<&Segment<'a>>> = BTreeMap::new();
        for segment in path {
            if let Some(id) = segment.chain.last()
                && claims::claimant(case.graph, case.findings, &claimed, segment).is_none()
            {
                by_wait.entry(*id).or_default().push(segment);
            }
        }
        findings.extend(by_wait.iter().filter_map(|(id, it)| judge(case, *id, it, is_after_ready)));
    }
    findings
}

/// Whether the time is the pod's own, or the scheduler's, and says nothing of the node.
fn is_not_the_nodes(timeline: &Timeline<'_>, wait: &Wait<'_>) -> bool {
    let is_agent = matches!(wait.subject, Subject::Workload(index)
        if timeline.workloads.pods[index].object.is_some_and(|pod| pod.is_daemon));
    match wait.awaited {
        Awaited::InitContainer { .. } | Awaited::PodReady(_) => !is_agent,
        Awaited::Binding(_) | Awaited::Schedulable => true,
        _ => false,
    }
}

/// Whether a healthy start would not have this clue.
fn is_unusual(clue: &Clue<'_>) -> bool {
    match &clue.fact {
        Fact::Symptom(symptom) => {
            let traits = symptom.traits;
            traits.familiarity == Familiarity::Novel
                && clue.strength >= Strength::Pointer
                && (traits.count > 2 || traits.trouble == Trouble::Delay && !clue.is_inferred)
        }
        Fact::SlowCommand { took_ns, .. } if *took_ns < NOTABLE_WAIT => false,
        Fact::Shortage { .. } => clue.strength == Strength::Explanation,
        Fact::Blocked { on, .. } => !matches!(on, events::Obstacle::Kernel { .. }),
        _ => clue.strength >= Strength::Obstacle,
    }
}

fn judge<'a>(
    Case { timeline, graph, symptoms, path, workload_path, findings, .. }: &Case<'_, 'a>,
    id: WaitId,
    segments: &[&Segment<'a>],
    is_after_ready: bool,
) -> Option<Finding<'a>> {
    let (wait, first, last) = (&graph[id], segments.first()?, segments.last()?);
    // Nothing asked for a kubelet, which has a rule of its own.
    if matches!(wait.awaited, Awaited::Ordering(unit) if unit.is_inactive() && !unit.has_job)
        || is_after_ready && is_not_the_nodes(timeline, wait)
        || timeline.is_from_objects() && !matches!(wait.subject, Subject::Workload(_))
    {
        return None;
    }
    let idle = segments.iter().filter(|segment| segment.kind() != SegmentKind::Work);
    let idle_ns: Nanos = idle.map(|segment| segment.duration_ns()).sum();
    let busy_ns: Nanos = segments.iter().map(|segment| segment.duration_ns()).sum();
    // Work counts too, once there is more of it than any start needs.
    let waited_ns = if busy_ns >= UNUSUAL_WAIT { busy_ns } else { idle_ns };
    let is_unfinished = if is_after_ready { workload_path.is_open } else { path.reached.is_none() };
    let is_endless = is_unfinished && last.end_ns == timeline.end_ns;
    // A start that is still being watched has not failed, and one that another finding explains needs no more.
    let is_last_word = is_endless
        && !is_after_ready
        && timeline.trace.complete
        && !findings.iter().any(|it| it.ongoing && it.is_warning() && it.lost.is_some());
    if waited_ns < NOTABLE_WAIT && !is_last_word {
        return None;
    }
    let span = Span::new(first.start_ns, last.end_ns);
    let asked = if is_endless && span.len() < NOTABLE_WAIT {
        wait.span
    } else if !is_endless && busy_ns < span.len() / 2 {
        // Other waits fill most of that time, and their clues are not this one's.
        let longest = segments.iter().max_by_key(|segment| segment.duration_ns())?;
        Span::new(longest.start_ns, longest.end_ns)
    } else {
        span
    };
    let leads = leads::of_wait(timeline, wait, asked);
    // The status report runs on the kubelet's own timer, which no bystander holds up.
    let beside = Some(asked).filter(|_| wait.awaited != Awaited::StatusReport);
    let clues = links::follow(timeline, symptoms, &leads, is_endless, beside);
    let is_unusual = waited_ns >= NOTABLE_WAIT && clues.iter().any(is_unusual);
    if waited_ns < LONG_WAIT && !is_last_word && !is_unusual {
        return None;
    }
    // A control plane is slow to start on a small machine, and a pod's own steps are not.
    let can_be_long = !is_after_ready
        && wait.awaited.is_routine()
        && !matches!(wait.awaited, Awaited::Sandbox(_));
    let usual_ns = if can_be_long && !is_endless { UNUSUAL_WAIT } else { LONG_WAIT };
    let is_usual =
        waited_ns < usual_ns && !is_unusual || wait.awaited == Awaited::Continuation && !is_endless;
    let (kind, name) = wait.awaited.key();
    let took_ns = if waited_ns < NOTABLE_WAIT { asked.len() } else { waited_ns };
    Some(Finding {
        severity: if is_usual { Severity::Info } else { Severity::Warning },
        fault: Fault::LongWait { awaited: wait.awaited, took_ns },
        lost: Some((span.start_ns, span.end_ns)).filter(|_| !is_usual),
        stopped_ns: (span.len() - waited_ns).max(0),
        ongoing: is_endless,
        needs_clue: true,
        is_about_workloads: is_after_ready,
        waits_on: Vec::from_iter((!is_endless).then_some(Link::Resources)),
        clues: if is_usual && !is_endless { Vec::new() } else { clues },
        leads,
        subjects: subjects([("awaited", Some(kind)), ("name", name.as_deref())]),
        ..Finding::claiming((id, wait))
    })
}
