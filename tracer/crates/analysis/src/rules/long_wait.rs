//! A wait on the path that is long or has no end, and that no other rule accounts for.

use std::collections::BTreeMap;

use events::{Nanos, Span};

use super::{Case, subjects};
use crate::{
    claims,
    explain::leads,
    finding::{Finding, Link, Severity},
    limits::LONG_WAIT,
    path::{Segment, SegmentKind},
    text::duration,
    waits::{Awaited, WaitId},
    words,
};

rule!("long-wait", Kernel | Log | Systemd);

fn find<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_open =
        |segment: &&Segment<'a>| claims::claimant(case.graph, case.findings, segment).is_none();
    let mut by_wait: BTreeMap<_, Vec<&Segment<'a>>> = BTreeMap::new();
    for segment in case.path.segments.iter().filter(is_open) {
        by_wait.entry(segment.chain.last().copied()).or_default().push(segment);
    }
    by_wait.into_iter().filter_map(|(id, segments)| judge(case, id?, &segments)).collect()
}

fn judge<'a>(
    Case { timeline, graph, path, findings, .. }: &Case<'_, 'a>,
    id: WaitId,
    segments: &[&Segment<'a>],
) -> Option<Finding<'a>> {
    let (wait, first, last) = (&graph[id], segments.first()?, segments.last()?);
    let idle = segments.iter().filter(|segment| segment.kind() != SegmentKind::Work);
    let waited_ns: Nanos = idle.map(|segment| segment.duration_ns()).sum();
    // Nothing asked for a kubelet, which has a rule of its own.
    if matches!(wait.awaited, Awaited::Ordering(unit) if unit.is_inactive() && !unit.has_job) {
        return None;
    }
    let is_endless = path.reached.is_none() && last.end_ns == timeline.end_ns;
    // A start that is still being watched has not failed, and one that another finding explains needs no more.
    let is_last_word = is_endless
        && timeline.trace.complete
        && !findings.iter().any(|it| it.ongoing && it.is_warning());
    if waited_ns < LONG_WAIT && !is_last_word {
        return None;
    }
    let is_routine = waited_ns < LONG_WAIT || (!is_endless && wait.awaited.is_routine());
    let span = Span::new(first.start_ns, last.end_ns);
    let awaited = match wait.awaited {
        Awaited::Ordering(unit) => {
            format!("something to start {}, and no unit accounts for that time", unit.name)
        }
        _ => words::awaited(&wait.awaited),
    };
    let took = duration(if waited_ns < LONG_WAIT { span.len() } else { waited_ns });
    let remark = match (is_endless, is_routine) {
        (true, true) => " The recording ended too soon to tell whether that is a fault.",
        (false, true) => " Every start has this wait.",
        _ => "",
    };
    let (kind, name) = wait.awaited.key();
    Some(Finding {
        severity: if is_routine { Severity::Info } else { Severity::Warning },
        cause: format!(
            "the start {} for {awaited}",
            if is_endless { "is waiting" } else { "waited" }
        ),
        summary: format!(
            "The start {} {took} for {awaited}.{remark}",
            if is_endless { "has waited" } else { "waited" }
        ),
        fix: match (is_endless, is_routine) {
            (true, true) => "Record for longer.".to_owned(),
            _ => "Mend what is being waited for, or take it out of the start's way.".to_owned(),
        },
        lost: Some((span.start_ns, span.end_ns)).filter(|_| !is_routine),
        stopped_ns: (span.len() - waited_ns).max(0),
        ongoing: is_endless,
        is_open: true,
        waits_on: Vec::from_iter((!is_endless).then_some(Link::Resources)),
        leads: leads::of_wait(timeline, wait, span),
        subjects: subjects([("awaited", Some(kind)), ("name", name.as_deref())]),
        ..Finding::claiming((id, wait))
    })
}
