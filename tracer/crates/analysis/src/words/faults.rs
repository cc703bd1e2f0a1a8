//! Each rule's facts, as a short clause.

use events::{Effect, FileRole, Idle, LogLine, Reason, Resource, Unit, paths};

use super::{
    details::details,
    exits,
    names::{self, around},
    waits,
};
use crate::{
    finding::{Fact, Fault, Finding, Reader, Refusal},
    model::{PodStage, Timeline},
    symptoms::Anomaly,
    text::{plural, seconds, sentence},
    waits::{Awaited, NetworkConfig},
};

fn certificate(role: FileRole) -> &'static str {
    match role {
        FileRole::Authority => "cluster CA",
        FileRole::ClientAuthority => "CA for its own clients",
        FileRole::ServingCertificate => "serving certificate",
        _ => "client certificate",
    }
}

fn idleness(unit: &Unit) -> &'static str {
    match unit.idle {
        Some(Idle::Masked) => "is masked",
        Some(Idle::Invalid) => "has a unit file that systemd refuses",
        Some(Idle::Skipped) => "was skipped, because one of its conditions does not hold",
        Some(Idle::Disabled) => "is disabled, and nothing has started it",
        None if unit.started_ns.is_some() => "was stopped, and nothing has started it again",
        None => "has not been started",
    }
}

fn refusal(why: Refusal<'_>, node: Option<&str>, is_open: bool) -> String {
    let tense = |present, past| if is_open { present } else { past };
    let refuses = tense("refuses", "refused");
    let name = node.unwrap_or("of this node");
    match why {
        Refusal::PendingRequest(file) => {
            format!("the kubelet's certificate request (CSR), made with {file}, was not issued")
        }
        Refusal::WrongName(identity) => format!(
            "the API server {refuses} the name {name}, because the kubelet's credentials {} those of {identity}",
            tense("are", "were")
        ),
        Refusal::Anonymous => {
            format!(
                "the kubelet {} no client certificate yet, and {} refused as anonymous",
                tense("has", "had"),
                tense("is", "was")
            )
        }
        Refusal::Forbidden => format!("the API server {refuses} the Node {name}"),
        Refusal::Unauthorized => {
            format!("the API server {} the kubelet's credentials", tense("rejects", "rejected"))
        }
        Refusal::Unreachable(_) => {
            "the kubelet's requests to the API server fail, though kstrace's do not".to_owned()
        }
        Refusal::BackOff => "the kubelet was backing off from registering".to_owned(),
    }
}

fn network_config(config: NetworkConfig<'_>, is_open: bool, waited: &str) -> String {
    let NetworkConfig { dir, file, is_ignored } = config;
    match file.map(|(_, file)| &*file.path) {
        None if is_open => format!("there is no CNI config in {dir}"),
        None => format!("the CNI config arrived {waited} after registration"),
        Some(file) if paths::parent(file) != dir => {
            format!("the CNI config is {file}, but the runtime reads {dir}")
        }
        Some(file) if is_ignored => format!("the runtime did not load the CNI config {file}"),
        Some(file) => {
            format!("the CNI config {} arrived {waited} after registration", paths::file_name(file))
        }
    }
}

/// What a pod at this stage cannot do.
fn inability(stage: PodStage) -> &'static str {
    match stage {
        PodStage::Admission => "be admitted",
        PodStage::Volumes => "mount its volumes",
        PodStage::Network => "get a network",
        PodStage::Sandbox => "get a sandbox",
        PodStage::Image => "get its image",
        PodStage::Containers => "start its containers",
    }
}

fn reason(line: Option<&LogLine>) -> String {
    let reason = line.and_then(LogLine::reason).filter(|reason| *reason != Reason::Other);
    around(" (", reason.map(Reason::word), ")")
}

/// A clause that can follow "because".
pub fn clause<'a>(finding: &Finding<'a>, timeline: &Timeline<'a>) -> String {
    let tense = |present: &'static str, past| if finding.ongoing { present } else { past };
    let cannot = tense("cannot", "could not");
    match &finding.fault {
        Fault::Symptom => match finding.clues.first() {
            Some(clue) if clue.quote().is_none() => super::clues::clause(clue, timeline),
            Some(clue) => format!("{} reports a fault", names::party(&clue.party, timeline)),
            None => "the node reports a fault".to_owned(),
        },
        Fault::BeforeKubelet { dependant, unit, took_ns, is_required, .. } => {
            let (name, took, starts_it) = (&unit.name, seconds(*took_ns), *dependant == unit.name);
            match (is_required, finding.ongoing, starts_it) {
                (true, _, true) => format!("{name}, which starts the kubelet, failed"),
                (true, ..) => format!("{name}, which {dependant} requires, failed"),
                (_, true, true) => format!("{name} has not started the kubelet after {took}"),
                (_, _, true) => format!("{name} took {took} to start the kubelet"),
                (_, true, _) => format!("{dependant} has waited {took} for {name}"),
                _ if unit.has_failed() => {
                    format!("{dependant} waited {took} for {name}, which failed")
                }
                _ => format!("{dependant} waited {took} for {name}"),
            }
        }
        Fault::Certificate { role, has_expired, .. } => {
            let state = if *has_expired {
                tense("has expired", "had expired")
            } else {
                tense("is not yet valid", "was not yet valid")
            };
            format!("the kubelet's {} {state} by the node's clock", certificate(*role))
        }
        Fault::ServerCertificate { .. } => {
            format!(
                "the API server's certificate {} not valid by this node's clock",
                tense("is", "was")
            )
        }
        Fault::ClockStep { size_ns, .. } => {
            let way = if *size_ns < 0 { "backward" } else { "forward" };
            format!("the clock stepped {} {way} during the start", seconds(size_ns.abs()))
        }
        Fault::NetworkConfig { config: NetworkConfig { file: None, .. }, .. }
            if finding
                .clues
                .iter()
                .any(|it| matches!(it.fact, Fact::Anomaly(Anomaly::InvalidConfig(_)))) =>
        {
            "the runtime has no CNI config that it can use".to_owned()
        }
        Fault::NetworkConfig { config, waited_ns, .. } => {
            network_config(*config, finding.ongoing, &seconds(*waited_ns))
        }
        Fault::Config { problem, .. } => {
            let verb = match problem.effect {
                Effect::Ignored => "the kubelet ignores a part of",
                Effect::Unknown | Effect::Unchecked => "kstrace could not fully check",
                _ => "the kubelet refuses",
            };
            format!("{verb} {}: {}", problem.place(), problem.message)
        }
        Fault::ManifestRefused { file, field } => {
            format!("the kubelet refuses {file}{}", around(" because of ", *field, ""))
        }
        Fault::Reported(reported) => super::cluster::clause(*reported),
        Fault::CrashLoop { pod, fails_probe: true, .. } => {
            format!("pod {pod} was stopped, probably because its liveness or startup probe failed")
        }
        Fault::CrashLoop { pod, exits, .. } if *exits == 1 => format!("pod {pod} crashed"),
        Fault::CrashLoop { pod, .. } => {
            format!("pod {pod} {} in CrashLoopBackOff", tense("is", "was"))
        }
        Fault::StaleFile { path, reader, .. } => match reader {
            Reader::Kubelet => format!("{path} changed after the kubelet had read it"),
            Reader::Unit(name) => format!("{path} changed after {name} had read it"),
            Reader::Pods { .. } => format!("{path} changed after pods had copied it"),
        },
        Fault::Hostname { kept, name, .. } => {
            format!("the kubelet kept the hostname \"{kept}\" after the host became \"{name}\"")
        }
        Fault::SlowPulls { images, is_serial } => {
            let Some((image, took_ns, _)) = images.first() else { return String::new() };
            let slowest =
                format!("{image} {} {} to pull", tense("has taken", "took"), seconds(*took_ns));
            if *is_serial {
                format!("images were pulled one at a time, and {slowest}")
            } else {
                slowest
            }
        }
        Fault::Inotify { sysctl, .. } => format!("the kubelet ran into the limit {sysctl}"),
        Fault::NotStarted(unit) => format!("{} {}", unit.name, idleness(unit)),
        Fault::KubeletExit { cause, exits, .. } => {
            let verb = if *exits > 1 { tense("keeps exiting", "kept exiting") } else { "exited" };
            format!("the kubelet {verb}{}", around(", because ", exits::clause(cause), ""))
        }
        Fault::LongWait { awaited: Awaited::Ordering(unit), took_ns } => {
            format!("nothing started {} for {}", unit.name, seconds(*took_ns))
        }
        Fault::LongWait { awaited, took_ns } => {
            let verb = tense("has waited", "waited");
            format!("the node {verb} {} for {}", seconds(*took_ns), waits::awaited(awaited))
        }
        Fault::ManifestMissed { file, .. } => {
            format!(
                "{} was written before the kubelet watched its directory",
                paths::file_name(file)
            )
        }
        Fault::ManifestShadowed { loser, winner, pod, .. } => {
            let [loser, winner] = [loser, winner].map(|file| paths::file_name(file));
            format!("{winner} also defines pod {pod}, and overrides {loser}")
        }
        Fault::WatchLost { dir, .. } => format!("{dir} was replaced while the kubelet watched it"),
        Fault::MountedOver { party, mount_point, .. } => {
            format!("{mount_point} was mounted over the files of {}", names::party(party, timeline))
        }
        Fault::AddressFlap { writes: [(first, _), (second, _)], .. } => {
            format!("{first} and {second} keep overwriting the Node's addresses")
        }
        Fault::InformerWait { pods, last_pod, .. } => {
            let pods =
                if *pods == 1 { format!("pod {last_pod}") } else { plural(*pods, "static pod") };
            format!("the kubelet held {pods} to wait for an API server that was down")
        }
        Fault::NodeIpAbsent { ip, .. } => {
            format!("the kubelet's --node-ip, {ip}, {} on no interface", tense("is", "was"))
        }
        Fault::NoDefaultRoute { .. } => {
            format!("the node {} no default route", tense("has", "had"))
        }
        Fault::HungLookups { server, .. } => {
            format!(
                "the name server (DNS) {server} {} not answer the kubelet",
                tense("does", "did")
            )
        }
        Fault::KubeletLimited { shortage, unit } => {
            format!(
                "the kubelet {}{}",
                names::shortage(shortage, timeline),
                around(" of ", *unit, "")
            )
        }
        Fault::NodeStarved { shortage, hog } => {
            format!(
                "the node {}{}",
                names::shortage(shortage, timeline),
                names::while_used(*hog, timeline)
            )
        }
        Fault::PodRange { old, new, .. } => {
            let [old, new] = [old, new].map(|node| node.pod_cidrs.join(","));
            format!("kube-proxy kept the pod range {old} after the Node got {new}")
        }
        Fault::ReadinessLost { target, checks, status, .. } => {
            let how = match (&checks[..], status) {
                ([], None) => "it refused connections".to_owned(),
                ([], Some(status)) => format!("it answered {status}"),
                _ => format!("its check {} failed", checks.join(", ")),
            };
            format!("{} stopped being ready when {how}", target.name)
        }
        Fault::CheckHeld { target, check, .. } => {
            format!("the check {check} {} {} unready", tense("keeps", "kept"), target.name)
        }
        Fault::Unregistered { node, why, .. } => refusal(*why, node.as_deref(), finding.ongoing),
        Fault::Exhausted { supply, .. } => {
            let (place, nearly) = (&supply.place, if supply.is_used_up() { "" } else { "nearly " });
            match supply.resource {
                Resource::Space => format!("the disk of {place} is {nearly}full"),
                Resource::Inodes => format!("the disk of {place} is {nearly}out of inodes"),
                _ => format!("the pids under {place} are {nearly}used up"),
            }
        }
        Fault::RuntimeSocket { socket, trouble, .. } => {
            format!(
                "the runtime's socket {socket} {}",
                waits::runtime_trouble(*trouble, finding.ongoing)
            )
        }
        Fault::RuntimeNotReady { name, reason, .. } => {
            format!("{name} {} not ready ({reason})", tense("is", "was"))
        }
        Fault::DriverMismatch { runtime, kubelets, runtimes } => {
            format!("the kubelet's cgroup driver is {kubelets}, and {runtime}'s is {runtimes}")
        }
        Fault::Taint { key, .. } => {
            format!("the taint {key} {} pods off the node", tense("keeps", "kept"))
        }
        Fault::StaticPodStuck { pod, stage, line, .. } => {
            format!("pod {pod} {cannot} {}{}", inability(*stage), reason(*line))
        }
        Fault::HungCall { call, path, mount, .. } => {
            let on = mount.map(|it| format!("{} ({})", it.device, it.fs_type));
            format!(
                "the kubelet's {call} of {path} {}{}",
                tense("hangs", "hung"),
                around(" on ", on, "")
            )
        }
        Fault::UnitFailed { unit, is_restarting, .. } => {
            let state = if *is_restarting { "keeps failing" } else { "has failed" };
            format!("{} {}", unit.name, tense(state, "failed"))
        }
        Fault::WorkloadStuck { pod, stage, awaited, .. } => match *awaited {
            Awaited::Volume { name: Some(name), .. } => {
                format!("pod {pod} {cannot} mount volume {name}")
            }
            Awaited::Survival { container, .. } => {
                format!(
                    "container {container} of pod {pod} {} in CrashLoopBackOff",
                    tense("is", "was")
                )
            }
            Awaited::InitContainer { container, .. } => {
                format!("init container {container} of pod {pod} has not finished")
            }
            Awaited::PodReady(_) => format!("pod {pod} has started, and is not ready"),
            Awaited::PodFailure { line, .. } => {
                format!("pod {pod} {cannot} {}{}", inability(*stage), reason(Some(line)))
            }
            _ => format!("pod {pod} {cannot} {}", inability(*stage)),
        },
    }
}

pub fn summary<'a>(finding: &Finding<'a>, timeline: &Timeline<'a>) -> String {
    format!("{} {}", sentence(&clause(finding, timeline)), details(finding, timeline))
        .trim_end()
        .to_owned()
}
