//! A pod waits for its manifest to be written, and then for a relist if no event told the kubelet.

use events::{Kind, MILLISECOND, Nanos, Topic};

use super::{Awaited, End, Graph, Subject};
use crate::{
    limits::PAUSE,
    model::{Pod, PodStep, Run, RunStep, Timeline},
};

/// A read within this time answers an event, or belongs to a listing that was under way.
const PROMPT: Nanos = 250 * MILLISECOND;

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, pod) in timeline.pods.iter().enumerate().filter(|(_, pod)| !pod.inherited) {
        let (run, subject, written) =
            (&timeline.runs[pod.run], Subject::Pod(index), pod.version.written);
        graph.add(subject, Awaited::Manifest(pod.manifest()), run.exec.at_ns, written);
        let Some((dir, settings)) = run.manifest_path().zip(run.settings()) else { continue };
        let end = End::of_run(timeline, run, pod.mark(PodStep::Read));
        let from_ns = written.at_ns.max(run.first_listing.map_or(run.exec.at_ns, |it| it.at_ns));
        if end.at_ns - from_ns - run.stopped_ns(from_ns, end.at_ns) >= PROMPT
            && needs_relist(run, pod, dir, from_ns)
        {
            let period = settings.file_check_frequency_ns;
            if let Some(wait) = graph.add_timer(
                timeline,
                (subject, pod.run),
                Awaited::Relist(dir),
                (from_ns, end),
                period,
            ) {
                wait.citing([written]);
            }
        }
    }
}

/// A listing opens the directory just before its files; an event's read does not.
fn needs_relist(run: &Run<'_>, pod: &Pod<'_>, dir: &str, from_ns: Nanos) -> bool {
    let Some(read_ns) = pod.at(PodStep::Read) else { return run.start_seen };
    if !run.start_seen {
        return run.first_logged(Topic::ManifestPathMissing).is_some();
    }
    let was_unwatched = run.at(RunStep::ManifestWatch).is_some_and(|at_ns| from_ns < at_ns)
        && run.first_listing.is_some_and(|it| it.at_ns < from_ns);
    let mut listings = run.calls_on(dir).filter(|(event, _)| matches!(event.kind, Kind::Open(_)));
    was_unwatched || listings.any(|(event, _)| (from_ns + PAUSE..=read_ns).contains(&event.at_ns))
}
