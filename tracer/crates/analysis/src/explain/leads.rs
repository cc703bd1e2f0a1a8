//! Whom each wait points to.

use events::{Answer, ContainerState, Party, Span, Topic, Unit};

use crate::{
    finding::{Focus, Lead},
    limits::{LONG_WAIT, PAUSE},
    model::{Endpoint, Timeline},
    waits::{Awaited, Wait},
};

fn lead(party: Party, span: Span, focus: Focus) -> Lead {
    Lead { party, span, focus }
}

pub fn of_unit(unit: &Unit, span: Span) -> Lead {
    let failed_ns = unit.ended_ns.filter(|_| unit.has_failed());
    match failed_ns.or(unit.failure.as_ref().map(|_| span.end_ns)) {
        Some(at_ns) => {
            lead(Party::Unit(unit.name.clone()), Span::new(span.start_ns, at_ns), Focus::LastWords)
        }
        None => lead(Party::Unit(unit.name.clone()), span, Focus::Delay),
    }
}

fn of_runtime(timeline: &Timeline<'_>, span: Span) -> Option<Lead> {
    let history = timeline.host.history(timeline.runtime_unit()?).iter();
    let (_, unit) =
        history.rev().find(|(event, _)| event.at_ns <= span.end_ns - PAUSE.min(span.len() / 2))?;
    Some(of_unit(unit, span))
}

/// The containers of a static pod that were running at the end of the span.
fn of_running(timeline: &Timeline<'_>, pod: &str, span: Span) -> Vec<Lead> {
    let pods = timeline.pods.iter().filter(|it| it.definition.name == pod);
    let mut started: Vec<&str> = Vec::new();
    for (_, container) in pods
        .flat_map(|pod| timeline.containers_of(pod))
        .filter(|(event, _)| event.at_ns < span.end_ns)
    {
        started.retain(|id| *id != container.container_id);
        started.extend(
            (container.state == ContainerState::Started).then_some(&*container.container_id),
        );
    }
    started
        .into_iter()
        .map(|id| lead(Party::Container(id.to_owned()), span, Focus::Delay))
        .collect()
}

/// Whoever serves an endpoint.
pub fn of_server(timeline: &Timeline<'_>, server: &Endpoint<'_>, span: Span) -> Vec<Lead> {
    // Of one that has gone again, only the time in which it listened tells anything.
    let mut states = server.states.iter().filter(|(event, _)| span.contains(event.at_ns));
    let listened = states.find(|(_, state)| state.answer != Answer::Refused);
    let gone = states.next_back().filter(|(_, state)| state.answer == Answer::Refused);
    let span =
        listened.zip(gone).map_or(span, |((from, _), (to, _))| Span::new(from.at_ns, to.at_ns));
    match server.port().and_then(|port| timeline.owner_of(port, span)) {
        Some(owner) => vec![lead(owner.clone(), span, Focus::Delay)],
        None => of_running(timeline, &server.target.name, span),
    }
}

/// The pods from the API that were quoted while the network was not ready, and any that died.
fn of_network_pods(timeline: &Timeline<'_>, span: Span) -> Vec<Lead> {
    let containers = timeline
        .cluster
        .other_sandboxes
        .iter()
        .flat_map(|(_, sandbox)| timeline.cluster.containers_of(&sandbox.uid));
    let told = containers.filter_map(|(event, container)| {
        let party = Some(Party::Container(container.container_id.clone()))
            .filter(|party| !timeline.parties.quotes(party).is_empty())?;
        match (container.state, container.exit_code) {
            (ContainerState::Exited, Some(1..)) => Some(lead(
                party,
                Span::new(span.start_ns.min(event.at_ns - LONG_WAIT), event.at_ns),
                Focus::LastWords,
            )),
            (ContainerState::Started, _) => Some(lead(party, span, Focus::Delay)),
            _ => None,
        }
    });
    let mut told: Vec<Lead> = told.collect();
    told.sort_by_key(|lead| lead.focus != Focus::LastWords);
    told.truncate(if told.first().is_some_and(|first| first.focus == Focus::LastWords) {
        1
    } else {
        2
    });
    told
}

pub fn of_wait(timeline: &Timeline<'_>, wait: &Wait<'_>, span: Span) -> Vec<Lead> {
    let kubelet = |focus| lead(Party::Kubelet, span, focus);
    let about = |pod: &str| {
        let found = timeline.pods.iter().find(|it| it.definition.name == pod);
        kubelet(Focus::Pod(
            found.map_or(pod.to_owned(), |it| format!("{}/{pod}-", it.definition.namespace)),
        ))
    };
    let (runtime, server) = (of_runtime(timeline, span).into_iter(), || {
        timeline.api_server().map(|it| of_server(timeline, it, span)).unwrap_or_default()
    });
    match wait.awaited {
        Awaited::Unit(unit) | Awaited::Requirement(unit) | Awaited::Launch(unit) => {
            vec![of_unit(unit, span)]
        }
        Awaited::Runtime | Awaited::RuntimeSocket(..) | Awaited::RuntimeReady(_) => {
            runtime.collect()
        }
        Awaited::Ordering(_) => Vec::from_iter(
            super::ran::meanwhile(timeline, span)
                .map(|(_, it)| lead(Party::Unit(it.unit.clone()), span, Focus::Meanwhile)),
        ),
        Awaited::SyncLoop => {
            [kubelet(Focus::Topic(Topic::SyncLoopBlocked))].into_iter().chain(runtime).collect()
        }
        Awaited::PodFailure { pod, .. } | Awaited::Predecessor(pod) => vec![about(pod)],
        Awaited::Sandbox(pod) | Awaited::Containers(pod) => {
            [about(pod)].into_iter().chain(runtime).collect()
        }
        Awaited::InitContainer { pod, .. } | Awaited::PodReady(pod) => {
            of_running(timeline, pod, span)
        }
        Awaited::ApiServer { .. } => {
            [server(), vec![kubelet(Focus::Topic(Topic::RegisterFailed))]].concat()
        }
        Awaited::ReadyCheck(_) | Awaited::RegistrationAnswer => server(),
        Awaited::Acceptance(_) => vec![kubelet(Focus::Topic(Topic::RegisterFailed))],
        Awaited::NetworkConfig(_) => {
            of_network_pods(timeline, span).into_iter().chain(runtime).collect()
        }
        Awaited::Pod(pod) => vec![about(&pod.name), kubelet(Focus::Delay)],
        // A server can accept the Node, and then die before it is ever ready.
        Awaited::Run(_) if timeline.api_server().is_some_and(|it| it.never_came_up(span)) => {
            [server(), vec![kubelet(Focus::Delay)]].concat()
        }
        Awaited::Run(_) | Awaited::Registration | Awaited::Certificate(_) | Awaited::NodeCache => {
            vec![kubelet(Focus::Delay)]
        }
        _ => Vec::new(),
    }
}
