//! What stands between Ready and a node's work: taints, pods from the API, and their images.

use super::{Nanos, Scrubbed, is_default, vocabulary};

vocabulary! {
    pub struct Taint {
        pub key: String,
        pub effect: String,
    }

    /// A pod that the API server has bound to this node, each time that one of these changes.
    #[derive(Default)]
    pub struct BoundPod {
        pub namespace: String,
        pub name: String,
        pub uid: String,
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_daemon: bool,
        /// It was deleted, or has run to its end.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_gone: bool,
        pub ready: bool,
        /// To the second, as is the next.
        pub bound_ns: Option<Nanos>,
        pub ready_changed_ns: Option<Nanos>,
        /// In the order in which they start.
        pub containers: Vec<PodContainer>,
    }

    pub struct PodContainer {
        pub name: String,
        pub image: String,
        pub role: ContainerRole,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ContainerRole {
        Init,
        /// An init container that goes on running.
        Sidecar,
        Main,
    }

    /// One step of an image's pull, from the runtime's log.
    pub struct Pull {
        pub image: String,
        pub state: PullState,
        /// The runtime's id for the request, where it logs one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub request: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub bytes: Option<u64>,
        /// Absent with `--no-quotes`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<Scrubbed>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum PullState {
        Started,
        Done,
        Failed,
    }
}
