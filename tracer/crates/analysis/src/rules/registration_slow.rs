//! The API server is ready, but the Node is not there.

use events::{Answer, Event, Kind, Nanos, SECOND, Source, Topic};

use super::{Finding, Link, Severity, WARNING_DELAY, rule, subjects};
use crate::{
    model::{Mark, Run, RunStep, Timeline, path::REGISTRATION_BACK_OFF},
    text::duration,
};

rule!("registration-slow", Kernel & Health | Log & Health);

/// A server that refuses kstrace too may still be bootstrapping, for at most this long.
const BOOTSTRAP: Nanos = 60 * SECOND;
/// The kubelet's certificate store links each certificate that it is issued under this name first.
const ISSUED_LINK: &str = "kubelet-client-updated.pem";

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    timeline
        .starts()
        .filter(|run| !run.is_standalone())
        .filter_map(|run| judge(timeline, run))
        .collect()
}

/// The kubelet's read of its bootstrap kubeconfig, which it opens only to ask for a certificate, and
/// that certificate's arrival.
fn certificate_request<'a>(run: &Run<'a>) -> Option<(&'a Event, Option<&'a Event>)> {
    let file = run.settings()?.bootstrap_kubeconfig.as_deref()?;
    let (asked, _) = run
        .calls_on(file)
        .find(|(event, call)| matches!(event.kind, Kind::Open(_)) && call.succeeded())?;
    let issued = run.calls.iter().find(
        |event| matches!(&event.kind, Kind::Symlink(link) if link.path.ends_with(ISSUED_LINK)),
    );
    Some((asked, issued.copied()))
}

fn judge<'a>(timeline: &Timeline<'a>, run: &Run<'a>) -> Option<Finding<'a>> {
    let request = certificate_request(run);
    let can_tell = !run.logs.is_empty() || timeline.has_worked(Source::Api);
    let asking = request
        .map(|(asked, _)| Mark::from(asked))
        .or(run.first_logged(Topic::RegisterAttempt))
        .or(run.milestones.get(&RunStep::HealthzOk).copied())
        .filter(|_| can_tell)?;
    let registered =
        run.first_logged(Topic::Registered).or(run.milestones.get(&RunStep::Registered).copied());
    let to_ns = registered.map_or(run.end_ns, |mark| mark.at_ns);
    let server = timeline.api_server()?;
    let states =
        server.states.iter().take_while(|(event, _)| event.at_ns <= to_ns).collect::<Vec<_>>();
    let answering = states.iter().rev().take_while(|(_, state)| {
        matches!(state.answer, Answer::Ok | Answer::Unauthorized | Answer::Forbidden)
    });
    let ready = answering.clone().filter(|(_, state)| state.answer == Answer::Ok).last();
    let (up, _) = ready.or(answering.last())?;
    let from_ns = up.at_ns.max(asking.at_ns);
    let stopped_ns = run.stopped_ns(from_ns, to_ns);
    let waited_ns = to_ns - from_ns - stopped_ns;
    if waited_ns < if ready.is_some() { WARNING_DELAY } else { BOOTSTRAP } {
        return None;
    }

    let name = run.node_name.as_deref().unwrap_or("this node");
    let failure = run
        .logged(Topic::RegisterFailed)
        .rfind(|(event, _)| (from_ns..to_ns).contains(&event.at_ns));
    let (said, identity) =
        failure.map_or((None, None), |(_, line)| (line.field("reason"), line.field("identity")));
    let pending = request.filter(|(_, issued)| {
        issued.map_or(to_ns, |issued| issued.at_ns) - from_ns >= WARNING_DELAY && identity.is_none()
    });
    let bootstrap_file = run
        .settings()
        .and_then(|settings| settings.bootstrap_kubeconfig.as_deref())
        .filter(|_| pending.is_some());
    let (reason, why, fix) = match (said, identity) {
        _ if let Some(file) = bootstrap_file => (
            "pending_csr",
            format!("its certificate request (CSR), made with {file}, was not issued"),
            "See `kubectl get csr`: approve the request, and check that the approver and the signer run and that the bootstrap token is valid.",
        ),
        (_, Some(identity)) => (
            "name_refused",
            format!(
                "the API server refused the name {name}, since the credentials are those of {identity}"
            ),
            "Make the node's name and its certificate's name agree, with --hostname-override if need be.",
        ),
        (Some("forbidden" | "invalid"), _) => (
            "name_refused",
            format!("the API server refused the Node {name}"),
            "Check the node's name and labels against the API server's admission rules.",
        ),
        (Some("unauthorized"), _) => (
            "unauthorized",
            "the API server refused the kubelet's credentials".to_owned(),
            "Renew the credentials in the kubelet's kubeconfig.",
        ),
        (Some(other), _) => (
            "unreachable",
            format!("its requests failed ({other}), though kstrace's did not"),
            "Check the kubelet's proxy settings, and whether its kubeconfig changed after it started.",
        ),
        (None, _) => (
            "back_off",
            "the kubelet was backing off, or was busy elsewhere".to_owned(),
            "Have the API server up before the kubelet's back-off grows.",
        ),
    };
    // In any start, the kubelet can be at the top of its back-off when the server turns ready.
    let is_usual = reason == "back_off" && waited_ns < REGISTRATION_BACK_OFF + WARNING_DELAY;
    let ongoing = registered.is_none() && run.exit.is_none();
    let waited = duration(waited_ns);
    let evidence = [
        Some(*up),
        Some(asking.event),
        failure.map(|(event, _)| event),
        pending.and_then(|(_, issued)| issued),
        registered.map(|mark| mark.event),
    ];
    Some(Finding {
        severity: if is_usual { Severity::Info } else { Severity::Warning },
        cause: format!("the Node was not registered: {why}"),
        summary: format!(
            "The API server at {} was up for {waited} without {name} being registered: {why}.",
            server.target.url.trim_end_matches("/readyz")
        ),
        fix: fix.to_owned(),
        lost: Some((from_ns, to_ns)).filter(|_| !is_usual),
        stopped_ns,
        waits_on: vec![Link::Registration],
        ongoing,
        evidence: evidence.into_iter().flatten().collect(),
        subjects: subjects([
            ("reason", Some(reason)),
            ("node", run.node_name.as_deref()),
            ("identity", identity),
            ("file", bootstrap_file),
        ]),
        ..Finding::default()
    })
}
