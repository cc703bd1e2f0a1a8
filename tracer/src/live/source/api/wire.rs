//! The few fields of a Node and of a Pod that kstrace reads. The rest, a pod's environment included, is never built.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

macro_rules! objects {
    ($(struct $name:ident { $($(#[$attribute:meta])? $field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize, PartialEq)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])? pub $field: $type),* }
    )*};
}

objects! {
    struct Metadata {
        name: String, namespace: String, uid: String, creation_timestamp: Option<String>, annotations: Annotations,
        owner_references: Vec<Owner>
    }
    struct Annotations {
        #[serde(rename = "alpha.kubernetes.io/provided-node-ip")] provided_node_ip: Option<String>,
        #[serde(rename = "kubernetes.io/config.mirror")] mirror: Option<String>
    }
    struct Owner { kind: String }
    struct Condition {
        #[serde(rename = "type")] name: String, status: String, reason: String, last_transition_time: Option<String>,
        last_heartbeat_time: Option<String>
    }

    struct Node { metadata: NodeMetadata, spec: NodeSpec, status: NodeStatus }
    struct NodeMetadata { #[serde(flatten)] common: Metadata, managed_fields: Vec<Manager> }
    struct Manager { manager: Option<String>, time: Option<String>, subresource: Option<String>, fields_v1: Value }
    struct NodeSpec {
        taints: Vec<events::Taint>,
        #[serde(rename = "podCIDR")] pod_cidr: Option<String>,
        #[serde(rename = "podCIDRs")] pod_cidrs: Option<Vec<String>>
    }
    struct NodeStatus { conditions: Vec<Condition>, addresses: Vec<Address>, node_info: NodeInfo, allocatable: BTreeMap<String, String> }
    struct Address { #[serde(rename = "type")] name: String, address: String }
    struct NodeInfo { #[serde(rename = "bootID")] boot_id: String, kubelet_version: String }

    struct Pod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    struct PodSpec { init_containers: Vec<Container>, containers: Vec<Container> }
    struct Container { name: String, image: String, restart_policy: Option<String> }
    struct PodStatus { phase: String, conditions: Vec<Condition> }

    struct Status { code: u16 }
}

/// One line of a watch.
#[derive(Deserialize)]
pub struct Change<'l> {
    #[serde(rename = "type")]
    pub kind: &'l str,
    #[serde(borrow)]
    pub object: &'l serde_json::value::RawValue,
}
