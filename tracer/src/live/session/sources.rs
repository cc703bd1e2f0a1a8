//! Starts each node's sources, and stops them all.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use events::{KubeletId, Nanos, Source, name_of};
use tokio::sync::watch;

use super::Options;
use crate::live::source::{
    self, Backlog, Message, Sink, api, cri,
    discovery::{self, ContextWatch, KubeletContext},
    files, health, inquiry,
    kernel::Exited,
    log, manifests, mounts, network,
    roster::Feeds,
    systemd, vitals,
};

/// A source that is stuck on a dead mount must hold up neither the start nor the end.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Sources {
    pub sender: mpsc::SyncSender<Message>,
    backlog: Backlog,
    began_ns: Nanos,
    stop: watch::Sender<()>,
    threads: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

/// Sources that start together.
struct Group<'s> {
    sources: &'s Sources,
    node: KubeletId,
    starting: mpsc::Sender<()>,
    started: mpsc::Receiver<()>,
}

impl Group<'_> {
    fn add<F: Future<Output = ()>>(
        &self,
        source: Source,
        nodes: &ContextWatch,
        run: impl FnOnce(Sink, ContextWatch) -> F + Send + 'static,
    ) -> io::Result<()> {
        let sink = self.sources.sink_of(source, self.node, self.starting.clone());
        let nodes = nodes.clone();
        self.sources.spawn(source, move || run(sink, nodes))
    }

    /// Until each has started, or said why it cannot yet.
    fn wait(self) {
        drop(self.starting);
        let _ = self.started.recv_timeout(PATIENCE);
    }
}

impl Sources {
    pub fn new(sender: mpsc::SyncSender<Message>, backlog: Backlog, began_ns: Nanos) -> Self {
        Self { sender, backlog, began_ns, stop: watch::Sender::new(()), threads: Arc::default() }
    }

    /// For a source that belongs to no one node.
    pub fn sink(&self, source: Source) -> Sink {
        self.sink_of(source, 0, mpsc::channel().0)
    }

    fn sink_of(&self, source: Source, node: KubeletId, starting: mpsc::Sender<()>) -> Sink {
        Sink::new(source, node, self.began_ns, self.sender.clone(), self.backlog.clone(), starting)
    }

    pub fn spawn<F: Future<Output = ()>>(
        &self,
        source: Source,
        run: impl FnOnce() -> F + Send + 'static,
    ) -> io::Result<()> {
        let thread = source::spawn(&name_of(&source), self.stop.subscribe(), run)?;
        self.threads.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        Ok(())
    }

    fn group(&self, node: KubeletId) -> Group<'_> {
        let (starting, started) = mpsc::channel();
        Group { sources: self, node, starting, started }
    }

    /// Starts one node's sources. `found` gets each of its kubelets, with that kubelet's settings.
    pub fn start_node(
        &self,
        feeds: Feeds,
        found: watch::Sender<Option<Arc<KubeletContext>>>,
        options: &Options,
        exited: Exited,
    ) -> io::Result<()> {
        let Feeds { node, kubelets, listens, questions } = feeds;
        let Options { manifest_dir, probes, kubelet_log, no_api, targets, .. } = options.clone();
        let (nodes, dir) = (found.subscribe(), manifest_dir.clone());
        // First, or the rest would say that there is no kubelet, though one is running.
        let group = self.group(node);
        group.add(Source::Config, &nodes, |sink, _| discovery::run(sink, kubelets, found, dir))?;
        group.wait();

        let (endpoint_sender, endpoints) = watch::channel(Vec::new());
        let (name_sender, logged_name) = watch::channel(None);
        let (cni_sender, cni_dir) = watch::channel(None);
        let group = self.group(node);
        group.add(Source::Manifests, &nodes, |sink, nodes| {
            manifests::run(sink, nodes, endpoint_sender, manifest_dir)
        })?;
        group.add(Source::Health, &nodes, move |sink, nodes| {
            health::run(sink, nodes, endpoints, listens, probes, !no_api)
        })?;
        group.add(Source::Log, &nodes, |sink, nodes| {
            log::run(sink, nodes, name_sender, kubelet_log)
        })?;
        group.add(Source::Cri, &nodes, |sink, nodes| cri::run(sink, nodes, cni_sender))?;
        group.add(Source::Api, &nodes, move |sink, nodes| {
            api::run(sink, nodes, logged_name, !no_api)
        })?;
        group.add(Source::Process, &nodes, vitals::run)?;
        group
            .add(Source::Systemd, &nodes, |sink, nodes| systemd::run(sink, nodes, targets.comm))?;
        group.add(Source::Files, &nodes, |sink, nodes| files::run(sink, nodes, cni_dir, exited))?;
        group.add(Source::Mounts, &nodes, mounts::run)?;
        group.add(Source::Network, &nodes, network::run)?;
        group.add(Source::Inquiry, &nodes, |sink, nodes| inquiry::run(sink, nodes, questions))?;
        group.wait();
        Ok(())
    }

    pub fn stop(&self) {
        let deadline = Instant::now() + PATIENCE;
        let is_running = || {
            self.threads
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter()
                .any(|thread| !thread.is_finished())
        };
        while is_running() && Instant::now() < deadline {
            self.stop.send_replace(());
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
