//! A manifest was read, but no container follows.

use events::{ContainerState, Event, LogLine, Nanos, SECOND, Source, Topic};

use super::{Finding, Link, Severity, WARNING_DELAY, rule, subjects};
use crate::{
    model::{Pod, PodStep, Timeline},
    text::duration,
};

rule!("static-pod-stuck", Kernel & Manifests);

/// With no reason given, this long without progress is stuck.
const PATIENCE: Nanos = 30 * SECOND;

fn find<'a>(timeline: &Timeline<'a>) -> Vec<Finding<'a>> {
    timeline
        .pods
        .iter()
        .filter(|pod| !pod.inherited)
        .filter_map(|pod| judge(timeline, pod))
        .collect()
}

/// Each step that the pod took, and the stage that it was then in.
fn progress<'a>(pod: &Pod<'a>) -> Vec<(&'a Event, &'static str)> {
    let step = |step| pod.milestones.get(&step).map(|mark| mark.event);
    let steps = [
        (step(PodStep::Read), "admission"),
        (step(PodStep::Admitted), "volumes"),
        (step(PodStep::Sandbox), "sandbox"),
        (pod.sandbox_done, "containers"),
        (step(PodStep::Started), "started"),
    ];
    steps.into_iter().filter_map(|(event, stage)| Some((event?, stage))).collect()
}

fn stage_of(reason: &str) -> Option<&'static str> {
    match reason {
        "AdmissionDenied" => Some("admission"),
        "NetworkNotReady" => Some("network"),
        "HostPathMissing" | "UnmountedVolumes" | "MountFailed" => Some("volumes"),
        _ if reason.contains("Image") => Some("image"),
        _ if reason.contains("Container") || reason.contains("Crash") => Some("containers"),
        _ => None,
    }
}

fn explain(line: &LogLine) -> String {
    let details = ["detail", "volume", "path", "container"]
        .into_iter()
        .filter_map(|name| Some(format!("{name} {}", line.field(name)?)));
    let details = details.collect::<Vec<_>>().join(", ");
    format!(
        "{}{}",
        line.field("reason").unwrap_or_default(),
        if details.is_empty() { details } else { format!(" ({details})") }
    )
}

/// What is left of the same name from before. This is the known setting of the RKE2 kube-proxy
/// race, whose cause nobody has found, so it is stated and nothing is made of it.
fn leftovers<'a>(
    timeline: &Timeline<'a>,
    pod: &Pod<'a>,
    read_ns: Nanos,
) -> (String, Vec<&'a Event>) {
    let (cluster, run) = (&timeline.cluster, &timeline.runs[pod.run]);
    let full_name =
        format!("{}-{}", pod.definition.name, run.node_name.as_deref().unwrap_or_default());
    let is_left = |namespace: &str, name: &str, uid: &str, made_ns: Option<Nanos>| {
        let is_other = pod.uid.as_deref().is_some_and(|own| own != uid);
        let which = if is_other {
            format!("with another UID ({uid})")
        } else {
            "from an earlier run".to_owned()
        };
        (namespace == pod.definition.namespace
            && name == full_name
            && (is_other || made_ns < Some(read_ns - SECOND)))
        .then_some(which)
    };
    let sandbox = cluster.sandboxes.iter().find_map(|(event, found)| {
        Some((
            *event,
            format!(
                "a sandbox {}",
                is_left(&found.namespace, &found.name, &found.uid, Some(event.at_ns))?
            ),
        ))
    });
    let mirror = cluster.mirrors.iter().find_map(|(event, found)| {
        Some((
            *event,
            format!(
                "a mirror pod {}",
                is_left(&found.namespace, &found.name, &found.uid, found.created_ns)?
            ),
        ))
    });
    let (events, things): (Vec<_>, Vec<_>) = sandbox.into_iter().chain(mirror).unzip();
    let text = match (things.is_empty(), cluster.runtime.is_empty()) {
        (false, _) => format!(" There is {}.", things.join(" and ")),
        (true, false) => " No earlier sandbox or mirror pod of that name was seen.".to_owned(),
        (true, true) => String::new(),
    };
    (text, events)
}

fn judge<'a>(timeline: &Timeline<'a>, pod: &Pod<'a>) -> Option<Finding<'a>> {
    let (run, steps) = (&timeline.runs[pod.run], progress(pod));
    let end_ns = pod.at(PodStep::Started).unwrap_or(run.end_ns.min(pod.version.until_ns()));
    let has_started = pod.at(PodStep::Started).is_some();
    // A refused file is config-invalid's to report.
    if run
        .logged(Topic::ManifestRefused)
        .any(|(event, line)| pod.version.is_refused_by(event, line))
        && steps.len() <= 1
    {
        return None;
    }
    // A volume can fail before the pod has reached that stage, so each failure counts for the stage
    // that the pod was in, and the longest such stage is the one to report.
    let stages = steps.iter().enumerate().filter(|(_, (_, stage))| *stage != "started").map(
        |(index, (since, stage))| {
            let next = steps.get(index + 1).map(|(event, _)| *event);
            let span = since.at_ns..next.map_or(end_ns, |next| next.at_ns);
            let failures: Vec<_> =
                pod.failures.iter().filter(|(event, _)| span.contains(&event.at_ns)).collect();
            (*since, *stage, next, span.end, failures)
        },
    );
    let stages = stages.filter(|(_, _, next, _, failures)| next.is_none() || !failures.is_empty());
    let (since, stage, cured, until_ns, failures) =
        stages.max_by_key(|(since, _, _, until_ns, _)| until_ns - since.at_ns)?;
    let first_failure = failures.first().map(|(event, _)| *event);
    let stopped_ns = run.stopped_ns(since.at_ns, until_ns);
    let lost_ns = until_ns - since.at_ns - stopped_ns;

    let containers = timeline.cluster.containers_of(pod.uid.as_deref().unwrap_or_default());
    let is_stuck = match first_failure {
        Some(failure) => until_ns - failure.at_ns - stopped_ns >= WARNING_DELAY,
        // An init container that runs is progress. And without the runtime's word, a pod that was
        // there before may simply be running.
        None => {
            let is_busy = containers.last().is_some_and(|(event, container)| {
                container.state == ContainerState::Started || end_ns - event.at_ns < PATIENCE
            });
            lost_ns >= PATIENCE && !is_busy && (pod.is_new || !timeline.cluster.runtime.is_empty())
        }
    };
    if !is_stuck || timeline.has_gap(&[Source::Kernel, Source::Cri], since.at_ns, until_ns) {
        return None;
    }

    let telling = failures
        .iter()
        .map(|(_, line)| *line)
        .max_by_key(|line| (line.field("reason") != Some("other"), line.fields.len()));
    let reason = telling.and_then(|line| line.field("reason"));
    let stage = reason.and_then(stage_of).unwrap_or(stage);
    let said = telling.map_or("no reason was given".to_owned(), |line| {
        format!("the kubelet reports {}", explain(line))
    });
    let (name, is_over) = (&pod.definition.name, has_started || cured.is_some());
    let (left, left_events) =
        leftovers(timeline, pod, pod.at(PodStep::Read).unwrap_or(since.at_ns));
    let severity = match (is_over, reason) {
        // A pod off the host's network waits for the CNI's first config in every healthy start.
        (true, Some("NetworkNotReady")) => Severity::Info,
        (false, _) if run.exit.is_none() && pod.version.ended.is_none() => Severity::Error,
        _ => Severity::Warning,
    };
    Some(Finding {
        severity,
        cause: format!("pod {name} was stuck at {stage}{}", reason.map(|reason| format!(" ({reason})")).unwrap_or_default()),
        summary: format!("Pod {name} from {} {} stuck at {stage} for {}: {said}.{left}", pod.manifest(), if is_over { "was" } else { "has been" }, duration(lost_ns)),
        fix: match stage {
            "volumes" => "Make each of the pod's volumes exist before the kubelet starts.",
            "image" => "Load the image onto the node beforehand, or correct its name and imagePullPolicy.",
            "network" => "Put the CNI config in place, or run the pod on the host's network.",
            "admission" => "Check the pod's nodeSelector and requests against the node, and whether an earlier pod of that name is still stopping.",
            _ => "Look up this pod in the kubelet's and the runtime's logs; kstrace keeps no error text.",
        }
        .to_owned(),
        lost: Some((since.at_ns, until_ns)),
        stopped_ns,
        holds_up: Link::all_of(pod.definition),
        waits_on: [Link::Pod(name.clone()), Link::AnyPod].into_iter().chain((stage == "network").then_some(Link::PodNetwork)).collect(),
        ongoing: severity == Severity::Error,
        evidence: [Some(pod.version.written), Some(since), first_failure, failures.last().map(|(event, _)| *event), cured].into_iter().flatten().chain(left_events).collect(),
        subjects: subjects([("pod", Some(name)), ("file", Some(pod.manifest())), ("stage", Some(stage)), ("reason", reason)]),
        ..Finding::default()
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::Script;
    use events::{Kind, Runtime, SECOND};

    fn read_and_forgotten() -> Script {
        forgotten_by(Script::kubelet())
    }

    fn forgotten_by(kubelet: Script) -> Script {
        let runtime = Runtime::default();
        kubelet
            .add(0.1, Kind::Runtime(Box::new(runtime)))
            .manifest(0.5, "/m/web", "web")
            .watch(1.0, "/m")
            .open(1.0, "/m/web")
    }

    #[test]
    fn thirty_silent_seconds_are_stuck_and_fewer_are_not() {
        read_and_forgotten().end(30.0).with_findings(|findings| assert!(findings.is_empty()));
        read_and_forgotten().end(41.0).with_findings(|findings| {
            assert_eq!(
                (findings[0].lost_ns(), &*findings[0].subjects["stage"]),
                (Some(40 * SECOND), "admission")
            );
        });
    }

    #[test]
    fn time_in_which_the_kubelet_was_stopped_is_not_the_pods() {
        let frozen = read_and_forgotten().add(5.0, Kind::Stopped).add(20.0, Kind::Continued);
        frozen.end(41.0).with_findings(|findings| assert!(findings.is_empty()));
    }

    #[test]
    fn the_informer_wait_comes_first_and_is_named_as_the_cause() {
        let script = forgotten_by(Script::default().exec_with(0.0, &[("kubeconfig", "/k")]));
        let script = (2..45).fold(script.log(1.5, events::Topic::SyncLoopStarted), |script, at| {
            script.log(f64::from(at), events::Topic::NodeSyncWait)
        });
        script.with_findings(|findings| {
            let links: Vec<_> =
                findings.iter().map(|finding| (finding.id, finding.caused_by)).collect();
            assert_eq!(
                links,
                [("node-informer-wait", None), ("static-pod-stuck", Some("node-informer-wait"))]
            );
        });
    }
}
