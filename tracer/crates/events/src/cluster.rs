//! What the container runtime and the API server say of this node.

use super::{Nanos, is_default, vocabulary};

vocabulary! {
    pub struct Condition {
        #[serde(rename = "type")]
        pub name: String,
        pub holds: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        pub reason: String,
    }

    #[derive(Default)]
    pub struct Runtime {
        pub name: String,
        pub version: String,
        pub conditions: Vec<Condition>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cni_dir: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cgroup_driver: Option<String>,
        /// It tells the kubelet its cgroup driver, which a kubelet from 1.31 on then adopts.
        #[serde(default, skip_serializing_if = "is_default")]
        pub announces_driver: bool,
    }

    /// At its creation, and again when it stops.
    pub struct Sandbox {
        pub sandbox_id: String,
        pub namespace: String,
        /// With the node's name as its suffix, for a static pod.
        pub name: String,
        pub uid: String,
        pub is_static: bool,
        pub ready: bool,
        /// When the kubelet first took the pod in, by its own annotation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub seen_ns: Option<Nanos>,
    }

    /// At each of the times that the runtime keeps for it.
    pub struct Container {
        pub container_id: String,
        pub pod_uid: String,
        pub name: String,
        pub attempt: u32,
        pub state: ContainerState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub exit_code: Option<i32>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub oom_killed: bool,
        /// In bytes, for one that has exited.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub memory_limit: Option<u64>,
        /// As the runtime names it, on the event of its creation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub image: Option<String>,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum ContainerState {
        Created,
        Started,
        Exited,
    }

    /// The Node object, each time it changes.
    pub struct NodeObject {
        pub name: String,
        pub uid: String,
        #[serde(default, skip_serializing_if = "is_default")]
        pub deleted: bool,
        /// The boot that its status is about.
        pub boot_id: String,
        pub kubelet_version: String,
        /// To the second, as are the next two.
        pub created_ns: Option<Nanos>,
        pub ready_changed_ns: Option<Nanos>,
        pub heartbeat_ns: Option<Nanos>,
        pub conditions: Vec<Condition>,
        pub addresses: Vec<Address>,
        /// The field manager that last changed the status.
        pub status_writer: Option<String>,
        pub pod_cidrs: Vec<String>,
        /// The annotation `alpha.kubernetes.io/provided-node-ip`.
        pub provided_node_ip: Option<String>,
        /// Absent in a recording of format 1, which did not keep them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub taints: Option<Vec<crate::Taint>>,
        /// The field manager that last changed anything but the status.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub spec_writer: Option<String>,
        /// The extended resources, such as a GPU, of which it has any to give.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resources: Vec<String>,
    }

    pub struct Address {
        #[serde(rename = "type")]
        pub name: String,
        pub address: String,
        /// The field manager that owns it.
        pub writer: Option<String>,
    }

    pub struct MirrorPod {
        pub namespace: String,
        pub name: String,
        /// The static pod's UID, which the mirror carries as its hash.
        pub uid: String,
        #[serde(default, skip_serializing_if = "is_default")]
        pub deleted: bool,
        pub ready: bool,
        /// To the second, as is the next.
        pub created_ns: Option<Nanos>,
        pub ready_changed_ns: Option<Nanos>,
    }

    /// A kube-proxy that was running when the Node's pod range changed, and again when it is gone.
    pub struct Proxy {
        pub started_ns: Nanos,
        pub running: bool,
        /// Only `NodeCIDR` depends on the range. Absent when its config could not be read.
        pub detect_local_mode: Option<String>,
    }
}

pub const RUNTIME_READY: &str = "RuntimeReady";
pub const NETWORK_READY: &str = "NetworkReady";

pub fn condition<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.name == name)
}

impl NodeObject {
    pub fn is_ready(&self) -> bool {
        !self.deleted && condition(&self.conditions, "Ready").is_some_and(|ready| ready.holds)
    }
}
