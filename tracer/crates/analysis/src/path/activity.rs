//! Evidence that a kubelet is at work. Periodic polling is none, so only what it does for the
//! first time counts, and its CPU time only until its loops begin.

use events::{Event, Kind, Nanos};
use foldhash::HashSet;

use crate::model::{Run, Timeline};

/// The share of a core that shows computing, as of a key, between syscalls.
const BUSY_SHARE: Nanos = 5;

pub struct Sign<'a> {
    pub start_ns: Nanos,
    pub end_ns: Nanos,
    pub event: &'a Event,
}

/// In order of their starts.
pub fn signs<'a>(timeline: &Timeline<'a>, run: &Run<'a>, until_ns: Nanos) -> Vec<Sign<'a>> {
    let loops_ns = run.loops_ns();
    let events = &timeline.trace.events;
    let events = &events[events.partition_point(|event| event.at_ns < run.exec.at_ns)..];
    let (mut paths, mut topics) = (HashSet::default(), Vec::new());
    let mut signs = Vec::new();
    for event in events
        .iter()
        .take_while(|event| event.at_ns <= until_ns)
        .filter(|event| event.pid == Some(run.pid))
    {
        let start_ns = match (&event.kind, event.file_call()) {
            (_, Some(call)) if paths.insert(&*call.path) => event.at_ns,
            (Kind::Log(line), _) if !topics.contains(&line.topic) => {
                topics.push(line.topic);
                event.at_ns
            }
            (Kind::Listen(_), _) => event.at_ns,
            (Kind::Cpu { since_ns, busy_ns }, _)
                if loops_ns.is_none_or(|loops_ns| *since_ns < loops_ns)
                    && *busy_ns >= event.at_ns.saturating_sub(*since_ns) / BUSY_SHARE =>
            {
                (*since_ns).clamp(run.exec.at_ns, event.at_ns)
            }
            _ => continue,
        };
        signs.push(Sign { start_ns, end_ns: event.at_ns, event });
    }
    signs.sort_by_key(|sign| sign.start_ns);
    signs
}
