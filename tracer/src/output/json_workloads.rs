//! The part of the timeline JSON that comes after Ready. Doc comments here are the schema's descriptions.

use std::collections::BTreeMap;

use analysis::model::{Timeline, WorkloadStep};
use events::{KubeletId, Nanos, Topic};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Default, Serialize, JsonSchema)]
pub struct AfterReady<'a> {
    taints: Vec<Taint<'a>>,
    /// The pods from the API server.
    workloads: Vec<Workload<'a>>,
    pulls: Vec<Pull<'a>>,
    /// CSI drivers, device plugins and extended resources, as each first appeared.
    plugins: Vec<Plugin<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaintLife")]
struct Taint<'a> {
    node: KubeletId,
    key: &'a str,
    effect: &'a str,
    /// When it was first seen.
    added_ns: Nanos,
    removed_ns: Option<Nanos>,
    /// The field manager that removed it, where the API shows that.
    removed_by: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Workload<'a> {
    node: KubeletId,
    namespace: &'a str,
    name: &'a str,
    uid: Option<&'a str>,
    /// `ready` needs the API.
    milestones: BTreeMap<WorkloadStep, Nanos>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ImagePull")]
struct Pull<'a> {
    node: KubeletId,
    image: &'a str,
    /// `NAMESPACE/NAME`.
    pod: Option<String>,
    queued_ns: Nanos,
    start_ns: Nanos,
    end_ns: Option<Nanos>,
    /// containerd logs it from 1.7 on.
    bytes: Option<u64>,
    failed: bool,
    error: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Plugin<'a> {
    node: KubeletId,
    /// `csi_driver`, `device_plugin` or `resource`.
    kind: &'static str,
    name: &'a str,
    at_ns: Nanos,
}

impl<'a> AfterReady<'a> {
    pub fn add(&mut self, timeline: &Timeline<'a>) {
        let (node, all, cluster) = (timeline.node, &timeline.workloads, &timeline.cluster);
        self.taints.extend(all.taints.iter().map(|life| Taint {
            node,
            key: &life.taint.key,
            effect: &life.taint.effect,
            added_ns: life.added.at_ns,
            removed_ns: life.removed.map(|event| event.at_ns),
            removed_by: life.remover,
        }));
        self.workloads.extend(all.pods.iter().map(|pod| Workload {
            node,
            namespace: pod.namespace,
            name: pod.name,
            uid: pod.uid,
            milestones: pod.milestones.iter().map(|(step, mark)| (*step, mark.at_ns)).collect(),
        }));
        let names: BTreeMap<&str, _> = cluster
            .sandboxes
            .iter()
            .chain(&cluster.other_sandboxes)
            .map(|(_, it)| (&*it.uid, *it))
            .collect();
        self.pulls.extend(all.pulls.iter().map(|pull| {
            Pull {
                node,
                image: pull.image,
                pod: pull
                    .pod
                    .and_then(|uid| names.get(uid))
                    .map(|it| format!("{}/{}", it.namespace, it.name)),
                queued_ns: pull.queued_ns,
                start_ns: pull.span.start_ns,
                end_ns: pull.ended.map(|event| event.at_ns),
                bytes: pull.bytes,
                failed: pull.failed,
                error: pull.error,
            }
        }));
        let logged =
            [("csi_driver", Topic::DriverRegistered), ("device_plugin", Topic::DeviceRegistered)]
                .into_iter()
                .flat_map(|(kind, topic)| {
                    timeline.runs.iter().flat_map(move |run| run.logged(topic)).filter_map(
                        move |(event, line)| Some(((kind, line.field("name")?), event.at_ns)),
                    )
                });
        let offered = cluster.nodes.iter().flat_map(|(event, it)| {
            it.resources.iter().map(|name| (("resource", &**name), event.at_ns))
        });
        let mut first = BTreeMap::new();
        for (plugin, at_ns) in logged.chain(offered) {
            first.entry(plugin).or_insert(at_ns);
        }
        self.plugins.extend(first.into_iter().map(|((kind, name), at_ns)| Plugin {
            node,
            kind,
            name,
            at_ns,
        }));
    }
}
