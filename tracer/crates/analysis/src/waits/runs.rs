//! The node waits for each run of the kubelet, and between them for the next. A run waits for its
//! registration, or if it is standalone for its pods.

use events::{Nanos, Span, Topic};

use super::{Activity, Awaited, End, Graph, Subject, Work};
use crate::model::{Mark, Pod, Run, RunStep, Timeline};

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    let mut runs = timeline.indexed_starts().peekable();
    while let Some((index, run)) = runs.next() {
        let next_exec = runs.peek().map(|(_, next)| Mark::from(next.exec));
        let end = End::of_run(timeline, run, next_exec);
        graph.add(Subject::Start, Awaited::Run(index), run.exec.at_ns, end).on(Subject::Run(index));
        if let Some((exit, _)) = run.exit {
            graph
                .add(
                    Subject::Start,
                    Awaited::Restart,
                    exit.at_ns,
                    End::of_recording(timeline, next_exec),
                )
                .citing([exit]);
        }
        for (stop, resumed) in &run.stops {
            let end = End::of_run(timeline, run, resumed.map(Mark::from));
            graph
                .add(Subject::Process(index), Awaited::Continuation, stop.at_ns, end)
                .citing([*stop]);
        }
        graph.work.insert(Subject::Run(index), Work { run: index, phases: phases(run) });
        if run.is_standalone()
            && let Some(built) = run.built()
        {
            await_pods(
                timeline,
                graph,
                Subject::Run(index),
                Span::new(built.at_ns, run.end_ns),
                timeline.pods_to_start(index),
            );
        }
    }
}

/// Of pods that never come up, the first to fail is the one to follow.
pub fn await_pods<'t, 'a: 't>(
    timeline: &Timeline<'a>,
    graph: &mut Graph<'a>,
    subject: Subject<'a>,
    span: Span,
    pods: impl Iterator<Item = (usize, &'t Pod<'a>)>,
) {
    let mut pods: Vec<_> = pods.collect();
    pods.sort_by_key(|(_, pod)| pod.first_trouble_ns().unwrap_or(Nanos::MAX));
    for (index, pod) in pods {
        let end = End::of_run(timeline, &timeline.runs[pod.run], pod.up_by(span.end_ns));
        graph
            .add(subject, Awaited::Pod(pod.definition), span.start_ns, end)
            .on(Subject::Pod(index));
    }
}

/// Up to the kubelet's sync loop, whatever it goes on to.
fn own_phases<'a>(run: &Run<'a>) -> Vec<(Activity<'a>, Nanos)> {
    let built = match (run.built(), run.exit) {
        (None, Some((_, exit))) => (Activity::Dying(exit), Nanos::MAX),
        (built, _) => (Activity::SettingUp, built.map_or(Nanos::MAX, |built| built.at_ns)),
    };
    let loading = run.at(RunStep::ConfigRead).map(|at_ns| (Activity::Loading, at_ns));
    let managers =
        run.first_logged(Topic::SyncLoopStarted).map(|it| (Activity::StartingManagers, it.at_ns));
    loading.into_iter().chain([built]).chain(managers).collect()
}

fn phases<'a>(run: &Run<'a>) -> Vec<(Activity<'a>, Nanos)> {
    let last = if run.is_standalone() { Activity::TakingOver } else { Activity::Reporting };
    [own_phases(run), vec![(last, Nanos::MAX)]].concat()
}
