//! The API server is ready, but the Node is not there.

use events::{Answer, Event, LogLine, Nanos, Reason, Span, Topic};

use super::{Case, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    limits::WARNING_DELAY,
    model::{Endpoint, Run},
    periods,
    text::duration,
    waits::{Awaited, Subject, Wait},
    words,
};

rule!("registration-slow", Kernel & Health | Log);

fn find<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    case.timeline.indexed_starts().filter_map(|(index, run)| judge(case, index, run)).collect()
}

/// Since when the API server had been answering at the end of the span, and how long a wait beyond
/// that is a fault. A server that refuses kstrace too may still be bootstrapping.
fn server_up<'a>(server: &Endpoint<'a>, span: Span) -> Option<(&'a Event, Nanos)> {
    let states = server.states.iter().rev().skip_while(|(event, _)| event.at_ns > span.end_ns);
    let answering = states.take_while(|(_, state)| {
        matches!(state.answer, Answer::Ok | Answer::Unauthorized | Answer::Forbidden)
    });
    let ready = answering.clone().filter(|(_, state)| state.answer == Answer::Ok).last();
    ready
        .map(|(event, _)| (*event, WARNING_DELAY))
        .or(answering.last().map(|(event, _)| (*event, periods::API_REQUEST_TIMEOUT)))
}

fn judge<'a>(
    Case { timeline, graph, .. }: &Case<'_, 'a>,
    index: usize,
    run: &Run<'a>,
) -> Option<Finding<'a>> {
    let is_own = |wait: &Wait<'a>| {
        matches!(
            wait.awaited,
            Awaited::Certificate(_) | Awaited::Acceptance(_) | Awaited::RegistrationBackOff
        )
    };
    let waits = graph
        .waits_of(Subject::Registration(index))
        .filter(|(_, wait)| is_own(wait) && !wait.span.is_empty());
    // The back-off is what the failure before it costs.
    let (_, longest) = waits
        .clone()
        .max_by_key(|(_, wait)| (wait.awaited != Awaited::RegistrationBackOff, wait.span.len()))?;
    let (server, registered) =
        (timeline.api_server(), run.first_logged(Topic::Registered).or(run.registered()));
    let span = Span::new(
        waits.clone().map(|(_, wait)| wait.span.start_ns).min()?,
        registered.map_or(run.end_ns, |it| it.at_ns),
    );
    // Where the server was not asked, its refusal shows that it was up.
    let is_refusal =
        |line: &LogLine| matches!(line.reason(), Some(Reason::Forbidden | Reason::Unauthorized));
    let refusal = || {
        run.logged(Topic::RegisterFailed)
            .find(|(_, line)| is_refusal(line))
            .map(|(event, _)| (event, WARNING_DELAY))
    };
    let (up, tolerated_ns) = server.map_or_else(refusal, |server| server_up(server, span))?;
    let from_ns = span.start_ns.max(up.at_ns);
    let stopped_ns = run.stopped_ns(from_ns, span.end_ns);
    let waited_ns = span.end_ns - from_ns - stopped_ns;
    if waited_ns < tolerated_ns {
        return None;
    }

    let name = run.node_name.as_deref().unwrap_or("this node");
    let awaited =
        if longest.span.end_ns > from_ns { longest.awaited } else { Awaited::RegistrationBackOff };
    let (line, file) = match awaited {
        Awaited::Acceptance(line) => (Some(line), None),
        Awaited::Certificate(file) => (None, Some(file)),
        _ => (None, None),
    };
    let identity = line.and_then(|line| line.field("identity"));
    let (reason, why, fix) = match (file, identity, line.and_then(LogLine::reason)) {
        (Some(file), ..) => (
            "pending_csr",
            format!("its certificate request (CSR), made with {file}, was not issued"),
            "See `kubectl get csr`: approve the request, and check that the approver and the signer run and that the bootstrap token is valid.",
        ),
        (_, Some(identity), _) => (
            "name_refused",
            format!(
                "the API server refused the name {name}, since the credentials are those of {identity}"
            ),
            "Make the node's name and its certificate's name agree, with --hostname-override if need be.",
        ),
        _ if line.is_some_and(|line| line.field("user").is_some()) => (
            "pending_csr",
            "it had no client certificate yet, and was refused as anonymous".to_owned(),
            "See `kubectl get csr`, and check what delays the approver.",
        ),
        (.., Some(Reason::Forbidden | Reason::Invalid)) => (
            "name_refused",
            format!("the API server refused the Node {name}"),
            "Check the node's name, labels and credentials against the API server's rules.",
        ),
        (.., Some(Reason::Unauthorized)) => (
            "unauthorized",
            "the API server refused the kubelet's credentials".to_owned(),
            "Renew the credentials in the kubelet's kubeconfig.",
        ),
        (.., Some(other)) => (
            "unreachable",
            format!("its requests failed ({}), though kstrace's did not", other.word()),
            "Check the kubelet's proxy settings, and whether its kubeconfig changed after it started.",
        ),
        (.., None) => (
            "back_off",
            "the kubelet was backing off".to_owned(),
            "Have the API server up before the kubelet's back-off grows.",
        ),
    };
    // In any start, the kubelet can be at the top of its back-off when the server turns ready.
    let is_routine = awaited == Awaited::RegistrationBackOff;
    Some(Finding {
        severity: if is_routine { Severity::Info } else { Severity::Warning },
        cause: format!("the Node was not registered: {why}"),
        summary: format!(
            "The API server{} was up for {} without {name} being registered: {why}.",
            server.map(|it| format!(" at {}", words::origin(&it.target.url))).unwrap_or_default(),
            duration(waited_ns)
        ),
        fix: fix.to_owned(),
        lost: Some((from_ns, span.end_ns)).filter(|_| !is_routine),
        stopped_ns,
        is_open: identity.is_none(),
        claims: waits.map(|(id, _)| id).collect(),
        waits_on: vec![Link::Registration],
        ongoing: registered.is_none() && run.exit.is_none(),
        evidence: longest
            .evidence
            .iter()
            .copied()
            .chain([up])
            .chain(registered.map(|it| it.event))
            .collect(),
        subjects: subjects([
            ("reason", Some(reason)),
            ("node", run.node_name.as_deref()),
            ("identity", identity),
            ("file", file),
        ]),
        ..Finding::default()
    })
}
