//! What the probes see of other programs, so that a source need not poll for it.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Signs {
    /// Changes whenever a runtime has acted on a container. It is false while no probe can tell.
    pub runtime: watch::Sender<bool>,
    /// The last unit in which a program asked systemd for the kubelet.
    pub starter: watch::Sender<Option<String>>,
}
