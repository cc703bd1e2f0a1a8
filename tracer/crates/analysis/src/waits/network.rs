//! A registered Node waits for the runtime's network config.

use events::{Event, FileRole, FileState, NETWORK_READY, Nanos, SECOND, Topic, paths};

use super::{Awaited, End, Graph, NetworkConfig, Subject};
use crate::{
    limits::WARNING_DELAY,
    model::{Mark, Run, RunStep, Timeline},
    periods,
};

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, run) in timeline.indexed_starts() {
        await_config(timeline, graph, index, run);
    }
}

fn configs<'a>(timeline: &Timeline<'a>) -> impl Iterator<Item = (&'a Event, &'a FileState)> {
    let files = timeline.host.files.iter().filter(|((role, _), _)| *role == FileRole::Cni);
    files.flat_map(|(_, versions)| versions).copied().filter(|(_, file)| file.hash.is_some())
}

/// The first sign that the network was not ready after `from_ns`, and what ended that.
fn outage<'a>(
    timeline: &Timeline<'a>,
    run: &Run<'a>,
    from_ns: Nanos,
) -> Option<(&'a Event, Option<Mark<'a>>)> {
    let ready = run.mark(RunStep::NodeReady);
    if let Some(((sign, _), cured)) = timeline
        .cluster
        .outage(NETWORK_READY, from_ns)
        .filter(|((sign, _), _)| ready.is_none_or(|ready| sign.at_ns < ready.at_ns))
    {
        // A recording that ends at Ready can end before the runtime is asked again.
        let turned_ready = ready.filter(|ready| !ready.inherited);
        return Some((
            sign,
            cured.map(Mark::from).into_iter().chain(turned_ready).min_by_key(|it| it.at_ns),
        ));
    }
    let complaint = run.logged(Topic::NetworkNotReady).next_back().map(|(event, _)| event);
    // Newer kubelets do not complain. Ready on the heels of the oldest config shows the wait.
    let oldest =
        configs(timeline).map(|(event, _)| event).min_by_key(|event| event.at_ns).filter(|event| {
            ready.is_some_and(|ready| {
                (-SECOND..periods::STATUS_REPORT + SECOND).contains(&(ready.at_ns - event.at_ns))
            })
        });
    let sign = complaint
        .into_iter()
        .chain(oldest)
        .find(|event| run.is_rebuilt && event.at_ns > from_ns)?;
    // The kubelet complains again at each look, so silence is a cure too.
    let fell_silent =
        Some(Mark::from(sign)).filter(|_| run.end_ns - sign.at_ns > periods::STATUS_REPORT);
    Some((sign, ready.or(fell_silent)))
}

fn await_config<'a>(
    timeline: &Timeline<'a>,
    graph: &mut Graph<'a>,
    index: usize,
    run: &Run<'a>,
) -> Option<()> {
    let registered = run.mark(RunStep::Registered)?;
    let (sign, cured) = outage(timeline, run, registered.at_ns)?;
    let end = End::of_run(timeline, run, cured);
    let mut runtimes = timeline.cluster.runtime.iter().rev();
    let dir = runtimes
        .find_map(|(_, runtime)| runtime.cni_dir.as_deref())
        .or_else(|| {
            run.logged(Topic::NetworkNotReady).find_map(|(_, line)| line.field("directory"))
        })
        .unwrap_or(paths::CNI_DIR);
    let in_time = configs(timeline).filter(|(event, _)| event.at_ns <= end.at_ns + SECOND);
    let file = in_time.max_by_key(|(event, file)| (paths::parent(&file.path) == dir, event.at_ns));
    // The runtime reloads within a moment of a write. Only a live look can tell that it did not.
    let is_ignored = file.is_some_and(|(event, _)| {
        end.at_ns - event.at_ns.max(registered.at_ns).max(timeline.start_ns) >= WARNING_DELAY
            && sign.at_ns >= timeline.start_ns
    });
    let written = file.map(|(event, _)| event);
    let until = written.filter(|_| !is_ignored && end.has_come).map_or(end, End::from);
    let awaited = Awaited::NetworkConfig(NetworkConfig { dir, file, is_ignored });
    graph
        .add(Subject::Run(index), awaited, registered.at_ns, until)
        .citing([registered.event, sign])
        .citing(written.into_iter().chain(cured.map(|it| it.event)));
    Some(())
}
