//! What can explain a stretch in which the kubelet did nothing new.

use std::ops::Range;

use events::{Event, Kind, LOOKUP, Nanos};

use super::chain::PAUSE;
use crate::model::Run;

const RETRIES: usize = 3;

/// The event that ended the wait, and what was awaited.
pub fn explain<'a>(run: &Run<'a>, span: Range<Nanos>) -> Option<(&'a Event, String)> {
    hung_call(run, &span).or_else(|| pending_calls(run, &span)).or_else(|| retries(run, &span))
}

/// A call that began with the silence, and whose return ended it.
fn hung_call<'a>(run: &Run<'a>, span: &Range<Nanos>) -> Option<(&'a Event, String)> {
    run.calls.iter().take_while(|event| event.at_ns <= span.start + PAUSE).find_map(|event| {
        let call = event.file_call().filter(|call| call.duration_ns > PAUSE)?;
        let ends_it =
            (span.end - PAUSE..=span.end).contains(&event.at_ns.saturating_add(call.duration_ns));
        ends_it.then(|| (*event, format!("a call on {} to return", call.path)))
    })
}

/// Calls that had not returned, or lookups that got no answer, one after another all through it.
fn pending_calls<'a>(run: &Run<'a>, span: &Range<Nanos>) -> Option<(&'a Event, String)> {
    let (mut covered_ns, mut last) = (span.start, None);
    for event in run.calls.iter().take_while(|event| event.at_ns < span.end) {
        if let Kind::CallPending(call) = &event.kind
            && event.at_ns <= covered_ns + PAUSE
            && (covered_ns..=span.end + PAUSE).contains(&call.seen_until_ns)
        {
            (covered_ns, last) = (call.seen_until_ns, Some((*event, call)));
        }
    }
    let (event, call) = last.filter(|_| covered_ns >= span.end - PAUSE)?;
    let awaited = if call.call == LOOKUP {
        format!("the name server {} to answer", call.subject)
    } else {
        format!("a call on {} to return", call.subject)
    };
    Some((event, awaited))
}

/// Connections to one address that fill the silence, and stop when it does. What goes on afterwards
/// was in the background.
fn retries<'a>(run: &Run<'a>, span: &Range<Nanos>) -> Option<(&'a Event, String)> {
    let near = span.start - PAUSE..span.end + 2 * PAUSE;
    let calls = &run.calls[run.calls.partition_point(|event| event.at_ns < near.start)..];
    let failed = calls.iter().take_while(|event| event.at_ns < near.end).filter_map(|event| {
        match &event.kind {
            Kind::Connect(call) if call.result < 0 => Some((*event, &*call.address)),
            _ => None,
        }
    });
    let failed: Vec<_> = failed.collect();
    failed.iter().take(RETRIES * RETRIES).find_map(|(_, address)| {
        let tries: Vec<&Event> =
            failed.iter().filter(|(_, other)| other == address).map(|(event, _)| *event).collect();
        let (first, last) = (tries.first()?, tries.last()?);
        let is_steady = tries.windows(2).all(|pair| pair[1].at_ns - pair[0].at_ns <= PAUSE);
        let fills_it = first.at_ns <= span.start + PAUSE
            && (span.end - PAUSE..=span.end).contains(&last.at_ns);
        let is_followed = run.end_ns >= near.end;
        (tries.len() >= RETRIES && is_steady && fills_it && is_followed)
            .then(|| (*last, format!("its retries of {address} to run out")))
    })
}
