//! With nothing else in the way, Ready waits for the kubelet's own cache and its next report.

use events::Topic;

use super::{Awaited, End, Graph, Subject};
use crate::{
    limits::PAUSE,
    model::{RunStep, Timeline},
    periods,
};

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, run) in timeline.indexed_starts().filter(|(_, run)| run.registered().is_some()) {
        let (subject, ready) = (Subject::Run(index), run.mark(RunStep::NodeReady));
        let end = End::of_run(timeline, run, ready);
        let free_ns = |graph: &Graph<'a>| {
            let ends = graph
                .waits_of(subject)
                .filter(|(_, wait)| wait.span.start_ns < end.at_ns)
                .map(|(_, wait)| wait.span.end_ns);
            ends.chain(run.first_logged(Topic::SyncLoopStarted).map(|it| it.at_ns))
                .max()
                .unwrap_or(run.exec.at_ns)
        };
        if let Some(first) =
            super::sync_loop::blocked_since(run, end.at_ns).filter(|_| ready.is_none())
        {
            graph
                .add(subject, Awaited::SyncLoop, first.at_ns.max(free_ns(graph)), end)
                .citing([first]);
        }
        // The kubelet reports Ready as soon as its own cache holds the Node, and checks that cache
        // once a second before it logs so.
        let synced = run.first_logged(Topic::NodeSynced);
        if let Some(synced) =
            synced.filter(|it| it.at_ns - free_ns(graph) > PAUSE && it.at_ns <= end.at_ns + PAUSE)
        {
            let until = if synced.at_ns < end.at_ns { synced.into() } else { end };
            graph.add_timer(
                timeline,
                (subject, index),
                Awaited::NodeCache,
                (free_ns(graph), until),
                periods::INFORMER_BACK_OFF,
            );
        }
        if end.has_come && end.at_ns - free_ns(graph) > PAUSE {
            graph.add_timer(
                timeline,
                (subject, index),
                Awaited::StatusReport,
                (free_ns(graph), end),
                periods::STATUS_REPORT,
            );
        }
    }
}
