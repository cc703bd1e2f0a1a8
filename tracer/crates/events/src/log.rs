//! Lines of the kubelet's log, as fields. Their text is kept only as a quote.

use std::collections::BTreeMap;

use super::vocabulary;
use crate::Reason;

vocabulary! {
    pub struct LogLine {
        pub topic: Topic,
        /// From a fixed list of words, or names that were checked to be only names.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub fields: BTreeMap<String, String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Topic {
        Version,
        RuntimeConnected,
        Started,
        SyncLoopStarted,
        SyncLoopBlocked,
        /// A step is held until the node informer has synced.
        NodeSyncWait,
        NodeSynced,
        RegisterAttempt,
        RegisterFailed,
        Registered,
        PreviouslyRegistered,
        BecameReady,
        NetworkNotReady,
        ManifestRefused,
        /// The manifest path does not exist. The watcher says so each second, until it can watch.
        ManifestPathMissing,
        /// The kubelet can find no address for its Node.
        NodeAddressFailed,
        /// It names a pod and its UID, and reports nothing wrong.
        PodNamed,
        PodFailed,
        /// A CSI driver has registered with the kubelet.
        DriverRegistered,
        /// A device plugin has offered a resource.
        DeviceRegistered,
        /// The error with which the kubelet exits.
        Fatal,
        /// The kernel has killed a process for memory.
        OomKill,
    }
}

impl LogLine {
    pub fn reason(&self) -> Option<Reason> {
        self.field("reason").map(Reason::of)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }
}
