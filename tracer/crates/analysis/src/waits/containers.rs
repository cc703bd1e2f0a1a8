//! A pod waits for its init containers, for its containers to start, and for them to stay up.

use events::{API_SERVER, Container, Nanos};

use super::{Awaited, End, Graph, Subject};
use crate::model::{Life, Mark, PodStep, Timeline};

pub fn derive<'a>(timeline: &Timeline<'a>, graph: &mut Graph<'a>) {
    for (index, pod) in timeline.pods.iter().enumerate() {
        let (run, subject, name) =
            (&timeline.runs[pod.run], Subject::Pod(index), &*pod.definition.name);
        if let Some(made) = pod.sandbox_done.filter(|_| !pod.inherited) {
            let end = End::of_run(timeline, run, pod.mark(PodStep::Started));
            let is_init =
                |container: &Container| !pod.definition.containers.contains(&container.name);
            let lives = pod.lives.iter().filter(|life| is_init(life.container));
            await_containers(graph, subject, name, (made.at_ns, end), lives);
        }
        if let Some(crashes) = &pod.crashes {
            let end = End::of_run(timeline, run, crashes.recovery.map(Mark::from));
            let first = &crashes.lives[0];
            let awaited = Awaited::Survival { pod: name, container: &first.container.name };
            let wait = graph.add(subject, awaited, first.started.at_ns, end);
            wait.citing(crashes.lives.iter().filter_map(|life| Some(life.exit?.0)));
            if pod.definition.component.as_deref() == Some(API_SERVER) {
                wait.on(Subject::Datastore(pod.run));
            }
        }
    }
}

/// Each init container that ends before the rest start, and the runtime's work in between.
pub fn await_containers<'l, 'a: 'l>(
    graph: &mut Graph<'a>,
    subject: Subject<'a>,
    pod: &'a str,
    (mut from_ns, end): (Nanos, End<'a>),
    inits: impl Iterator<Item = &'l Life<'a>>,
) {
    for life in inits.filter(|life| life.started.at_ns < end.at_ns) {
        let exit = life.exit.map(|(event, _)| event).filter(|exit| exit.at_ns <= end.at_ns);
        // One that outlives the start of the rest is a sidecar.
        if exit.is_none() && end.has_come {
            continue;
        }
        let until = exit.map_or(end, End::from);
        graph.add(subject, Awaited::Containers(pod), from_ns, life.started).on(Subject::Runtime);
        graph
            .add(
                subject,
                Awaited::InitContainer { pod, container: &life.container.name },
                life.started.at_ns,
                until,
            )
            .citing([life.started]);
        from_ns = until.at_ns;
    }
    graph.add(subject, Awaited::Containers(pod), from_ns, end).on(Subject::Runtime);
}
