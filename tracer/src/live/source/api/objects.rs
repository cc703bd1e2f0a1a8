//! The parts of a Node and of its pods that are recorded.

use events::{
    Address, BoundPod, Condition, ContainerRole, MirrorPod, Nanos, NodeObject, PodContainer, Taint,
};
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, Time},
};
use serde_json::Value;

use crate::live::source::clock;

const PROVIDED_NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";
const MIRROR: &str = "kubernetes.io/config.mirror";

fn boot_time(time: Option<&Time>) -> Option<Nanos> {
    time.map(|time| clock::from_wall(clock::nanos(time.0.as_second(), 0)))
}

fn status_fields(entry: &ManagedFieldsEntry) -> Option<&Value> {
    entry.fields_v1.as_ref()?.0.get("f:status")
}

/// Managers' times are to the second, so among several the one whose entry changed is the writer.
fn status_writer(node: &Node, before: Option<&Node>) -> Option<String> {
    let earlier =
        before.and_then(|before| before.metadata.managed_fields.as_deref()).unwrap_or_default();
    let managers = node
        .metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| status_fields(entry).is_some());
    managers.max_by_key(|entry| (entry.time.clone(), !earlier.contains(entry)))?.manager.clone()
}

/// One that only removes a field owns none afterwards, and is not listed. So no answer is better than an old one.
fn spec_writer(node: &Node, before: Option<&Node>) -> Option<String> {
    let earlier = before?.metadata.managed_fields.as_deref()?;
    let is_new = |entry: &&ManagedFieldsEntry| {
        earlier.iter().all(|old| (&old.manager, &old.time) != (&entry.manager, &entry.time))
    };
    let entries =
        node.metadata.managed_fields.iter().flatten().filter(|entry| entry.subresource.is_none());
    entries.filter(is_new).max_by_key(|entry| entry.time.clone())?.manager.clone()
}

fn address_writer(node: &Node, address_type: &str) -> Option<String> {
    let key = format!(r#"k:{{"type":"{address_type}"}}"#);
    let owns = |entry: &&ManagedFieldsEntry| {
        let addresses = status_fields(entry).and_then(|status| status.get("f:addresses"));
        addresses.and_then(|addresses| addresses.get(&key)?.get("f:address")).is_some()
    };
    node.metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(owns)
        .max_by_key(|entry| entry.time.clone())?
        .manager
        .clone()
}

pub fn node(node: &Node, before: Option<&Node>, deleted: bool) -> NodeObject {
    let (spec, status) =
        (node.spec.clone().unwrap_or_default(), node.status.clone().unwrap_or_default());
    let conditions = status.conditions.unwrap_or_default();
    let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
    let info = status.node_info.unwrap_or_default();
    let address = |found: k8s_openapi::api::core::v1::NodeAddress| Address {
        writer: address_writer(node, &found.type_),
        name: found.type_,
        address: found.address,
    };
    NodeObject {
        name: node.metadata.name.clone().unwrap_or_default(),
        uid: node.metadata.uid.clone().unwrap_or_default(),
        deleted,
        boot_id: info.boot_id,
        kubelet_version: info.kubelet_version,
        created_ns: boot_time(node.metadata.creation_timestamp.as_ref()),
        ready_changed_ns: boot_time(ready.and_then(|ready| ready.last_transition_time.as_ref())),
        heartbeat_ns: boot_time(ready.and_then(|ready| ready.last_heartbeat_time.as_ref())),
        conditions: conditions
            .iter()
            .map(|found| Condition {
                name: found.type_.clone(),
                holds: found.status == "True",
                reason: found.reason.clone().unwrap_or_default(),
            })
            .collect(),
        addresses: status.addresses.unwrap_or_default().into_iter().map(address).collect(),
        status_writer: status_writer(node, before),
        taints: Some(
            spec.taints
                .into_iter()
                .flatten()
                .map(|it| Taint { key: it.key, effect: it.effect })
                .collect(),
        ),
        spec_writer: spec_writer(node, before),
        resources: status
            .allocatable
            .into_iter()
            .flatten()
            .filter(|(name, amount)| name.contains('/') && amount.0 != "0")
            .map(|(name, _)| name)
            .collect(),
        pod_cidrs: spec.pod_cidrs.or(spec.pod_cidr.map(|cidr| vec![cidr])).unwrap_or_default(),
        provided_node_ip: node
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(PROVIDED_NODE_IP).cloned()),
    }
}

/// `None` for a pod that mirrors no static pod.
pub fn mirror(pod: &Pod, deleted: bool) -> Option<MirrorPod> {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ready = conditions.into_iter().find(|condition| condition.type_ == "Ready");
    Some(MirrorPod {
        uid: pod.metadata.annotations.as_ref()?.get(MIRROR)?.clone(),
        namespace: pod.metadata.namespace.clone().unwrap_or_default(),
        name: pod.metadata.name.clone().unwrap_or_default(),
        deleted,
        ready: ready.is_some_and(|ready| ready.status == "True"),
        created_ns: boot_time(pod.metadata.creation_timestamp.as_ref()),
        ready_changed_ns: boot_time(ready.and_then(|ready| ready.last_transition_time.as_ref())),
    })
}

pub fn bound(pod: &Pod, deleted: bool) -> Option<BoundPod> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref());
    let condition = |name: &str| status?.conditions.iter().flatten().find(|it| it.type_ == name);
    let changed_ns = |name: &str| boot_time(condition(name)?.last_transition_time.as_ref());
    let inits = spec.init_containers.iter().flatten().map(|it| {
        (it, if it.restart_policy.is_some() { ContainerRole::Sidecar } else { ContainerRole::Init })
    });
    let containers = inits.chain(spec.containers.iter().map(|it| (it, ContainerRole::Main)));
    Some(BoundPod {
        namespace: pod.metadata.namespace.clone()?,
        name: pod.metadata.name.clone()?,
        uid: pod.metadata.uid.clone()?,
        is_daemon: pod
            .metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| owner.kind == "DaemonSet"),
        is_gone: deleted
            || matches!(status.and_then(|it| it.phase.as_deref()), Some("Succeeded" | "Failed")),
        ready: condition("Ready").is_some_and(|it| it.status == "True"),
        bound_ns: changed_ns("PodScheduled")
            .or(boot_time(pod.metadata.creation_timestamp.as_ref())),
        ready_changed_ns: changed_ns("Ready"),
        containers: containers
            .map(|(it, role)| PodContainer {
                name: it.name.clone(),
                image: it.image.clone().unwrap_or_default(),
                role,
            })
            .collect(),
    })
}
