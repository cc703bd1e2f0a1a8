//! A run waits for its registration, and that for a certificate, for failures to end, and for an answer.

use events::{Event, Kind, Nanos, Topic};

use super::{Activity, Awaited, End, Graph, Subject, Work};
use crate::{
    model::{Mark, Run, Timeline},
    periods,
};

/// The kubelet's certificate store links each certificate that it is issued under this name first.
const ISSUED_LINK: &str = "kubelet-client-updated.pem";

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, run) in timeline.indexed_starts().filter(|(_, run)| !run.is_standalone()) {
        let (subject, end) =
            (Subject::Registration(index), End::of_run(timeline, run, run.registered()));
        let Some(began) =
            run.built().into_iter().chain(run.asks_to_register()).min_by_key(|it| it.at_ns)
        else {
            continue;
        };
        graph.add(Subject::Run(index), Awaited::Registration, began.at_ns, end).on(subject);
        let logged = |topic| run.logged(topic).filter(|(event, _)| event.at_ns <= end.at_ns);
        let mut attempts = logged(Topic::RegisterAttempt).map(|(event, _)| event);
        let (first, last) = (attempts.clone().next(), attempts.next_back());
        let phases = vec![
            (Activity::StartingManagers, first.map_or(Nanos::MAX, |it| it.at_ns)),
            (Activity::Registering, Nanos::MAX),
        ];
        graph.work.insert(subject, Work { run: index, phases });

        // Until the API server is there, every other wait is an echo of that one.
        let free_ns = |graph: &Graph<'a>| graph.free_ns(subject).unwrap_or(began.at_ns);
        let failure = logged(Topic::RegisterFailed).next_back();
        let is_named = failure.is_some_and(|(_, line)| line.field("identity").is_some());
        if let Some((file, asked)) = run.bootstrap_read().filter(|_| !is_named) {
            let issued = issued(run).map(Mark::from).or(run.registered());
            graph
                .add(
                    subject,
                    Awaited::Certificate(file),
                    free_ns(graph).max(asked.at_ns),
                    End::of_run(timeline, run, issued),
                )
                .citing([asked]);
        }
        if let Some((failure, line)) = failure {
            let from_ns = free_ns(graph).max(first.map_or(failure.at_ns, |it| it.at_ns));
            graph
                .add(
                    subject,
                    Awaited::Acceptance(line),
                    from_ns,
                    if end.has_come { failure.into() } else { end },
                )
                .citing([failure]);
            let retry = last.filter(|attempt| attempt.at_ns > failure.at_ns).map_or(end, End::from);
            graph.add_timer(
                timeline,
                (subject, index),
                Awaited::RegistrationBackOff,
                (free_ns(graph), retry),
                periods::REGISTRATION_BACK_OFF,
            );
        }
        if let Some(last) = last {
            graph
                .add(subject, Awaited::RegistrationAnswer, free_ns(graph).max(last.at_ns), end)
                .on(Subject::Process(index));
        }
    }
}

fn issued<'a>(run: &Run<'a>) -> Option<&'a Event> {
    let is_link = |event: &&Event| matches!(&event.kind, Kind::Symlink(link) if link.path.ends_with(ISSUED_LINK));
    run.calls.iter().copied().find(is_link)
}
