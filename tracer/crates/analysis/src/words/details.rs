//! The sentences that add figures and names to a fault's clause.

use events::{NodeObject, Resource};

use super::names::{around, by, times};
use crate::{
    finding::{Fault, Finding, Leftover, Reader},
    model::Timeline,
    text::{self, date, plural, seconds},
};

/// The summary names this many renames or images. The evidence has them all.
const MAX_NAMED: usize = 4;
const USUAL: &str = " That is usual.";

fn addresses(node: &NodeObject) -> String {
    let each = node.addresses.iter().map(|it| format!("{} {}", it.name, it.address));
    each.collect::<Vec<_>>().join(", ")
}

fn leftover(left: &Leftover<'_>) -> String {
    let which = left
        .other_uid
        .map_or("from an earlier run".to_owned(), |uid| format!("with another UID ({uid})"));
    format!(" There is a {} {which}.", if left.is_sandbox { "sandbox" } else { "mirror pod" })
}

pub fn details<'a>(finding: &Finding<'a>, timeline: &Timeline<'a>) -> String {
    let tense = |present: &'static str, past| if finding.ongoing { present } else { past };
    let lasted =
        |took_ns: &i64| format!("That {} {}.", tense("has lasted", "lasted"), seconds(*took_ns));
    let usual = if finding.is_warning() || finding.ongoing { "" } else { USUAL };
    let details = match &finding.fault {
        Fault::BeforeKubelet { is_required: true, took_ns, .. } => {
            format!("No kubelet was started for {}.", seconds(*took_ns))
        }
        Fault::BeforeKubelet { dependant, via, .. } if !via.is_empty() => {
            let via = via[..via.len().min(MAX_NAMED)].join(", ");
            format!("{dependant} is ordered after it through {via}.{usual}")
        }
        Fault::Certificate { file, has_expired, limit, now, .. } => {
            let verb = if *has_expired { "expired at" } else { "is valid only from" };
            format!(
                "The certificate in {file} {verb} {}, and the clock said {}.",
                date(*limit),
                date(*now)
            )
        }
        Fault::ServerCertificate { url, now } => {
            format!(
                "The kubelet refused the certificate of {url} when the clock said {}.",
                date(*now)
            )
        }
        Fault::ClockStep { maker, after_ns, .. } => {
            format!("It was set{} {} after the kubelet started.", by(*maker), seconds(*after_ns))
        }
        Fault::NetworkConfig { config, writer, waited_ns } => {
            let file = config.file.filter(|_| writer.is_some()).map(|(_, file)| &file.path);
            let written = around(" ", file, &format!(" was written{}.", by(*writer)));
            format!(
                "The Node {} NotReady for {} after it registered.{written}{usual}",
                tense("has been", "was"),
                seconds(*waited_ns)
            )
        }
        Fault::Config { writer: writer @ Some(_), .. } => format!("It was written{}.", by(*writer)),
        Fault::CrashLoop { container, codes, exits, longest_ns, .. } => {
            let codes: Vec<_> = codes.iter().map(i32::to_string).collect();
            format!(
                "Container {container} exited {} with code {}, within {} of its start.{}",
                times(*exits),
                codes.join(" or "),
                seconds(*longest_ns),
                tense("", " Then it stayed up.")
            )
        }
        Fault::StaleFile { reader, writer, after_ns, .. } => {
            let effect = match reader {
                Reader::Pods { first, count } => {
                    format!(
                        "{} kept the old name servers, and the first is {first}.",
                        plural(*count, "pod")
                    )
                }
                _ => "The file is not read again.".to_owned(),
            };
            format!("It was written{} {} too late. {effect}", by(*writer), seconds(*after_ns))
        }
        Fault::Hostname { read_ns, renames, was_refused, .. } => {
            let each = renames.iter().take(MAX_NAMED).map(|(event, rename)| {
                let (who, later) = (text::renamer(event, rename), seconds(event.at_ns - read_ns));
                format!(
                    "to \"{}\" by {who} {later} after the kubelet read its name",
                    rename.hostname
                )
            });
            let refused = if *was_refused { " The API server refused the old name." } else { "" };
            format!("The host was renamed {}.{refused}", each.collect::<Vec<_>>().join(", then "))
        }
        Fault::SlowPulls { images, .. } => {
            let each = images.iter().take(MAX_NAMED).map(|(image, took_ns, size)| {
                format!(
                    "{image} ({}{})",
                    seconds(*took_ns),
                    around(", ", size.map(text::bytes), "")
                )
            });
            let total = seconds(images.iter().map(|(_, took_ns, _)| took_ns).sum());
            format!("Pulls took {total}: {}.", each.collect::<Vec<_>>().join(", "))
        }
        Fault::Inotify { holders, has_exited, relist_ns, .. } => {
            let limit =
                around(" The limit is ", holders.and_then(|it| it.limit).map(text::count), ".");
            let largest = holders.filter(|it| !it.holders.is_empty()).map(text::holders);
            let effect = match has_exited {
                true => " The kubelet exited.".to_owned(),
                false => around(" A manifest waited ", relist_ns.map(seconds), " for a relist."),
            };
            format!("{limit}{}{effect}", around(" The largest holders are ", largest, "."))
        }
        Fault::KubeletExit { exit, exits, restart_ns, awaits_kubeadm, .. } => format!(
            "It {}{}.{}{}",
            exit.map_or("ended".to_owned(), text::exit),
            around(", ", (*exits > 1).then(|| times(*exits)), " in all"),
            around(" The last restart came ", restart_ns.map(seconds), " after the exit."),
            if *awaits_kubeadm {
                " That is usual until kubeadm has written the config."
            } else if finding.ongoing && timeline.host.abandoned_kubelet().is_some() {
                " systemd has hit its start limit, and tries no more."
            } else {
                ""
            }
        ),
        Fault::LongWait { .. } if finding.ongoing && !finding.is_warning() => {
            "The input ends too soon to tell whether that would have passed.".to_owned()
        }
        Fault::LongWait { .. } if !finding.is_warning() => {
            "A small machine can need that long.".to_owned()
        }
        Fault::ManifestMissed { file, pod, writer, margin_ns, waited_ns, period_ns, .. } => {
            format!(
                "{file} was written{} after the kubelet listed its directory, and {}before it watched it. Pod {pod} {} {} for the next relist, which comes every {}.",
                by(*writer),
                around("", margin_ns.map(seconds), " "),
                tense("has waited", "waited"),
                seconds(*waited_ns),
                seconds(*period_ns)
            )
        }
        Fault::ManifestShadowed { loser, winner, namespace, pod } => format!(
            "{loser} and {winner} both define {namespace}/{pod}. The file that sorts last wins, so edits to the other do not last."
        ),
        Fault::WatchLost { period_ns, delayed, .. } => {
            let delayed = delayed
                .as_ref()
                .map(|(file, took_ns)| format!("{file} waited {}", seconds(*took_ns)));
            format!(
                "The kubelet now sees changes only when it relists, every {}.{}",
                seconds(*period_ns),
                around(" ", delayed, ".")
            )
        }
        Fault::MountedOver { path, mount_point, device, .. } => {
            format!("{device} on {mount_point} now hides what was in use there: {path}.")
        }
        Fault::AddressFlap { writes: [(first, one), (second, other)], changes } => format!(
            "They changed {}: {first} writes [{}], and {second} writes [{}] back. The annotation alpha.kubernetes.io/provided-node-ip is {}.",
            times(*changes),
            addresses(one),
            addresses(other),
            other.provided_node_ip.as_deref().unwrap_or("not set")
        ),
        Fault::InformerWait { version, held_ns, .. } => format!(
            "Kubelet {}waits for its node informer in steps of 10 s, which took {}.",
            around("", *version, " "),
            seconds(*held_ns)
        ),
        Fault::NodeIpAbsent { lasted_ns, .. } => {
            format!("The Node had no address for {}.", seconds(*lasted_ns))
        }
        Fault::NoDefaultRoute { lasted_ns, blocks_registration } => {
            let goal = if *blocks_registration {
                "reach the API server"
            } else {
                "choose an address for its Node"
            };
            format!("For {}, the kubelet could not {goal}.", seconds(*lasted_ns))
        }
        Fault::HungLookups { lookups, hung_ns, own_name, .. } => format!(
            "The kubelet waited {} for {}.{}",
            seconds(*hung_ns),
            plural(*lookups, "lookup"),
            around(
                " Without --node-ip, it looks up its own name, ",
                own_name.as_ref(),
                ", for each status."
            )
        ),
        Fault::NodeStarved { hog: None, .. } if !finding.is_warning() => {
            "No other heavy process ran.".to_owned()
        }
        Fault::PodRange { new, detect_local_mode, stale_ns, .. } => {
            let effect = match detect_local_mode {
                Some(_) if finding.is_warning() => "It misroutes Service traffic.".to_owned(),
                Some(mode) => {
                    format!("Its detect-local mode is {mode}, which does not use the range.")
                }
                None => {
                    "If its detect-local mode is NodeCIDR, it misroutes Service traffic.".to_owned()
                }
            };
            format!(
                "Node {} was recreated, and kube-proxy ran on for {}. {effect}",
                new.name,
                seconds(*stale_ns)
            )
        }
        Fault::ReadinessLost { target, took_ns, .. } => {
            format!("{} was not ready for {}.", target.url, seconds(*took_ns))
        }
        Fault::CheckHeld { target, took_ns, .. } => {
            format!(
                "It failed for {} after all other checks of {} had passed.{usual}",
                seconds(*took_ns),
                target.url
            )
        }
        Fault::Unregistered { server, took_ns, .. } => format!(
            "The API server{} was up for {} with no Node registered.",
            around(" at ", *server, ""),
            seconds(*took_ns)
        ),
        Fault::Exhausted { supply, has_pressure } => {
            let amount = if supply.resource == Resource::Space { text::bytes } else { text::count };
            let effect = if *has_pressure {
                " The kubelet reports pressure, and refuses or evicts pods."
            } else {
                ""
            };
            format!("{} of {} are free.{effect}", amount(supply.free), amount(supply.total))
        }
        Fault::RuntimeSocket { took_ns, .. }
        | Fault::RuntimeNotReady { took_ns, .. }
        | Fault::WorkloadStuck { took_ns, image: None, .. } => lasted(took_ns),
        Fault::WorkloadStuck { took_ns, image: Some(image), .. } => {
            format!("{} Its image is {image}.", lasted(took_ns))
        }
        Fault::DriverMismatch { .. } => {
            "Pods fail to start, or are killed and started again.".to_owned()
        }
        Fault::Taint { took_ns, remover, agent, .. } => format!(
            "{}{}{}{usual}",
            lasted(took_ns),
            around(" ", remover.filter(|_| !finding.ongoing), " removed it."),
            around(" The DaemonSet pod ", *agent, " had just started.")
        ),
        Fault::StaticPodStuck { manifest, line, took_ns, leftovers, .. } => {
            let fields = ["detail", "volume", "path", "container"].into_iter();
            let fields: Vec<_> = fields
                .filter_map(|name| Some(format!("{name} {}", line.as_ref()?.field(name)?)))
                .collect();
            let named =
                around(" The kubelet names ", (!fields.is_empty()).then(|| fields.join(", ")), ".");
            let left: String = leftovers.iter().map(leftover).collect();
            format!("{} Its manifest is {manifest}.{named}{left}", lasted(took_ns))
        }
        Fault::HungCall { mount, took_ns, calls, .. } => format!(
            "{}{}{}",
            lasted(took_ns),
            around(" The mount point is ", mount.map(|it| &it.mount_point), "."),
            around(" ", (*calls > 1).then(|| plural(calls - 1, "other call")), " hung there too.")
        ),
        Fault::UnitFailed { down_ns, .. } if !finding.ongoing => {
            format!("It was down for {}.", seconds(*down_ns))
        }
        Fault::UnitFailed { unit, .. } if timeline.runs_the_runtime(unit) => {
            "There is no container runtime.".to_owned()
        }
        Fault::BeforeKubelet { .. } => usual.to_owned(),
        _ => String::new(),
    };
    details.trim().to_owned()
}
