//! What a source is, and what it is given.

use std::{path::PathBuf, sync::Arc};

use decode::manifest::PodEndpoint;
use events::{EndpointTarget, Nanos, Source};
use tokio::sync::watch;

use super::{Sink, discovery::ContextWatch, inquiry::Question, kernel::Exited, targets};

/// What the user chose, of all that concerns a source.
#[derive(Clone, Default)]
pub struct Choices {
    pub targets: targets::Targets,
    pub manifest_dir: Option<String>,
    pub probes: Vec<EndpointTarget>,
    pub kubelet_log: Option<PathBuf>,
    pub no_api: bool,
}

/// What one kubelet's sources are told, and tell each other.
#[derive(Clone)]
pub struct Wiring {
    pub choices: Choices,
    pub contexts: ContextWatch,
    pub listens: watch::Receiver<Option<Nanos>>,
    pub questions: Arc<tokio::sync::Mutex<tokio::sync::mpsc::Receiver<Question>>>,
    pub exited: Exited,
    pub pod_endpoints: watch::Sender<Vec<PodEndpoint>>,
    /// The name that each kubelet process says it registers under.
    pub logged_name: watch::Sender<Option<(u32, String)>>,
    pub cni_dir: watch::Sender<Option<String>>,
}

/// A source observes until it is dropped, and says through its sink whether it can.
pub trait Observer {
    const SOURCE: Source;

    async fn observe(sink: Sink, wiring: Wiring);
}
