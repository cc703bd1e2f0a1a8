//! The kubelet exits with an error, and waits to be restarted.

mod cause;

use events::{Nanos, Party, Reason, SECOND, Span};

use self::cause::Cause;
use super::Case;
use crate::{
    explain::leads,
    finding::{Finding, Focus, Lead, Link, Severity},
    limits::LONG_WAIT,
    model::{Run, Timeline},
    text::{self, duration, plural},
    waits::{Awaited, Graph, Subject},
};

rule!("kubelet-restart-loop", Kernel | Log);

/// A kubelet that lived this long had started; its crash costs only the time after it.
const LIVED: Nanos = 300 * SECOND;
/// How long kubeadm's loop counts as waiting for `kubeadm init` or `join`, if neither comes.
const KUBEADM_PATIENCE: Nanos = 120 * SECOND;
const KUBEADM_CONFIG: &str = "/var/lib/kubelet/config.yaml";

fn find<'a>(Case { timeline, graph, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let causes: Vec<Option<Cause<'a>>> = timeline
        .runs
        .iter()
        .map(|run| run.has_failed().then(|| Cause::of(timeline, run)))
        .collect();
    let indices: Vec<usize> = (0..causes.len()).collect();
    let key = |index: &usize| causes[*index].as_ref().map(Cause::key);
    let loops = indices.chunk_by(|a, b| key(a) == key(b));
    loops
        .filter_map(|group| {
            Some(judge(
                timeline,
                graph,
                group[0]..group[0] + group.len(),
                causes[group[0]].as_ref()?,
            ))
        })
        .collect()
}

/// A kubelet can give up on an API server that it has long waited for, or that went away before it was ever ready.
fn awaited_server(timeline: &Timeline<'_>, graph: &Graph<'_>, run: usize) -> Option<Vec<Lead>> {
    let (server, life) = (timeline.api_server()?, timeline.runs[run].life());
    let registering = graph
        .waits_of(Subject::Run(run))
        .find(|(_, wait)| wait.awaited == Awaited::Registration && wait.is_endless);
    let span =
        registering.map(|(_, wait)| wait.span).or(server.never_came_up(life).then_some(life));
    Some(leads::of_server(timeline, server, span.filter(|span| span.len() >= LONG_WAIT)?))
}

/// kubeadm's packages enable the kubelet before there is a config, on purpose.
fn awaits_kubeadm(run: &Run<'_>, cause: &Cause<'_>) -> bool {
    let file = cause
        .subjects
        .get("file")
        .map(String::as_str)
        .filter(|_| cause.reason == Reason::MissingFile);
    let config = run.settings().and_then(|settings| settings.config_file.as_deref());
    file == Some(KUBEADM_CONFIG)
        || (file.is_some()
            && file == config
            && run.process.flags.contains_key("bootstrap-kubeconfig"))
}

fn judge<'a>(
    timeline: &Timeline<'a>,
    graph: &Graph<'a>,
    group: std::ops::Range<usize>,
    cause: &Cause<'a>,
) -> Finding<'a> {
    let (first, last, next) =
        (&timeline.runs[group.start], &timeline.runs[group.end - 1], timeline.runs.get(group.end));
    // The next run is no cure until it has got further than these.
    let next = next.filter(|next| next.has_failed() || next.has_outdone(last));
    let from_ns =
        if first.end_ns - first.exec.at_ns > LIVED { first.end_ns } else { first.exec.at_ns };
    let to_ns = next.map_or(timeline.end_ns, |next| next.exec.at_ns).max(from_ns);
    let is_usual =
        awaits_kubeadm(first, cause) && (next.is_some() || to_ns - from_ns < KUBEADM_PATIENCE);
    // One SIGKILL is as likely an operator's restart as a crash.
    let is_deliberate =
        group.len() == 1 && first.exit.is_some_and(|(_, exit)| exit.signal == Some(libc::SIGKILL));
    let exit = first.exit.map(|(_, exit)| text::exit(exit)).unwrap_or_default();
    let times = if group.len() > 1 {
        format!(", {} in all", plural(group.len(), "time"))
    } else {
        String::new()
    };
    let outcome = match next {
        Some(next) => format!(
            "The last restart came {} after the exit.",
            duration(next.exec.at_ns - last.end_ns)
        ),
        None if group.end < timeline.runs.len() => "It is being tried again.".to_owned(),
        None => "It has not started since.".to_owned(),
    };
    let usual = if is_usual { " That is usual until kubeadm has written the config." } else { "" };
    let mut subjects = cause.subjects.clone();
    subjects.insert("reason", cause.reason.word().to_owned());
    subjects.insert("exits", group.len().to_string());
    subjects.extend(
        first.exit.and_then(|(_, exit)| exit.exit_code).map(|code| ("exit_code", code.to_string())),
    );
    let exits = [first, last].into_iter().filter_map(|run| run.exit.map(|(event, _)| event));
    Finding {
        severity: match next {
            _ if is_usual || is_deliberate => Severity::Info,
            Some(_) => Severity::of_delay(to_ns - from_ns),
            None => Severity::Error,
        },
        cause: format!(
            "the kubelet {}{}",
            if group.len() > 1 { "kept exiting" } else { "exited" },
            // Its own words then follow.
            if cause.reason == Reason::Other
                && last.exit.is_some_and(|(_, exit)| exit.signal.is_none())
                && !timeline.parties.quotes(&Party::Kubelet).is_empty()
            {
                String::new()
            } else {
                format!(": {}", cause.why)
            }
        ),
        summary: format!("The kubelet {exit}{times}: {}. {outcome}{usual}", cause.why),
        fix: cause.fix.clone(),
        lost: Some((from_ns, to_ns)).filter(|_| !is_usual && !is_deliberate),
        claims: graph
            .waits_of(Subject::Start)
            .filter(|(_, wait)| wait.span.within(Span::new(from_ns, to_ns)) == wait.span)
            .map(|(id, _)| id)
            .collect(),
        waits_on: vec![Link::Exit(cause.reason), Link::Storage],
        is_open: cause.is_open,
        leads: [Lead { party: Party::Kubelet, span: last.life(), focus: Focus::LastWords }]
            .into_iter()
            .chain(
                awaited_server(timeline, graph, group.end - 1)
                    .into_iter()
                    .flatten()
                    .filter(|_| cause.is_open),
            )
            .collect(),
        ongoing: next.is_none(),
        evidence: exits
            .chain([first.exec])
            .chain(next.map(|next| next.exec))
            .chain(cause.evidence.iter().copied())
            .collect(),
        subjects,
        ..Finding::default()
    }
}
