//! A recording in progress: the sources, wired to the recorder.

mod hub;
mod live;
pub mod output_file;

use std::{
    path::PathBuf,
    sync::mpsc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::sync::watch;

use self::hub::{Hub, RecordingFile};
pub use self::live::Live;
use crate::{
    event::{ProbeTarget, Source},
    recording::Header,
    source::{
        self, Backlog, Message, Sink, api, clock, cri, discovery, health, kernel, log, manifests,
        vitals,
    },
};

const QUEUE_MESSAGES: usize = 1024;
/// A source that is stuck on a dead mount must hold up neither the start nor the end.
const SOURCE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Options {
    pub targets: kernel::Targets,
    pub manifest_dir: Option<String>,
    pub probes: Vec<ProbeTarget>,
    pub kubelet_log: Option<PathBuf>,
    pub no_api: bool,
    pub output: Option<PathBuf>,
    pub force: bool,
    pub max_size: u64,
}

pub struct Session {
    stop: watch::Sender<()>,
    sources: Vec<JoinHandle<()>>,
    sender: mpsc::SyncSender<Message>,
    hub: JoinHandle<Result<Summary>>,
    attached: kernel::Attached,
}

#[derive(Default)]
pub struct Summary {
    pub events: u64,
    pub lost: u64,
    pub reason: String,
}

/// The probes of a finished session. Detaching is slow, so results are shown first.
pub struct Finished {
    pub summary: Result<Summary>,
    attached: kernel::Attached,
}

impl Finished {
    pub fn detach(self) -> Result<()> {
        drop(self.attached);
        self.summary.map(drop)
    }
}

fn header() -> Header {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Header {
        boot_id: boot_id.trim().to_owned(),
        recorded_by: env!("CARGO_PKG_VERSION").to_owned(),
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        clock: clock::anchor(),
    }
}

impl Session {
    /// Returns once every source has started, or said why it cannot yet.
    pub fn start(options: Options, live: Option<&mut Live>) -> Result<Self> {
        kernel::preflight::privileges()?;
        if let Some(path) = &options.output {
            output_file::check(path, options.force)?;
        }
        options.targets.running()?;
        let (sender, receiver) = mpsc::sync_channel(QUEUE_MESSAGES);
        let backlog = Backlog::default();
        let sink = |source, starting: &mpsc::Sender<()>| {
            Sink::new(source, sender.clone(), backlog.clone(), starting.clone())
        };
        let (kubelet_sender, kubelets) = watch::channel(None);
        let (node_sender, nodes) = watch::channel(None);
        let (endpoint_sender, endpoints) = watch::channel(Vec::new());
        let (stop, stopped) = watch::channel(());

        let (starting, started) = mpsc::channel();
        let header = header();
        let (attached, reader) =
            kernel::start(&options.targets, sink(Source::Kernel, &starting), kubelet_sender)?;
        // Only now, so that a start that fails leaves an earlier recording alone.
        let create =
            |path: &PathBuf| RecordingFile::create(path, options.force, &header, options.max_size);
        let file = options.output.as_ref().map(create).transpose()?;
        let hub = Hub::new(&header, file, live.map(|live| live.open(&header)), backlog.clone());
        let hub = std::thread::Builder::new()
            .name("recorder".into())
            .spawn(move || hub.run(&receiver))?;

        let mut sources = Vec::new();
        macro_rules! spawn {
            ($name:literal, $run:path, $($argument:ident = $value:expr),*) => {{
                $(let $argument = $value;)*
                let thread = source::spawn($name, stopped.clone(), move || $run($($argument),*));
                sources.push(thread.context("cannot start a thread")?);
            }};
        }
        let listens = reader.listens();
        let dir = || options.manifest_dir.clone();
        spawn!("kernel", kernel::Reader::run, reader = reader, nodes = nodes.clone());
        spawn!(
            "config",
            discovery::run,
            sink = sink(Source::Config, &starting),
            kubelets = kubelets,
            nodes = node_sender,
            dir = dir()
        );
        // The rest would first say that there is no kubelet, though one is running.
        drop(starting);
        let _ = started.recv_timeout(SOURCE_PATIENCE);

        let (starting, started) = mpsc::channel();
        let sink = |source| sink(source, &starting);
        spawn!(
            "manifests",
            manifests::run,
            sink = sink(Source::Manifests),
            nodes = nodes.clone(),
            endpoints = endpoint_sender,
            dir = dir()
        );
        spawn!(
            "health",
            health::run,
            sink = sink(Source::Health),
            nodes = nodes.clone(),
            endpoints = endpoints,
            listens = listens,
            probes = options.probes.clone(),
            credentials = !options.no_api
        );
        let (name_sender, logged_name) = watch::channel(None);
        spawn!(
            "log",
            log::run,
            sink = sink(Source::Log),
            nodes = nodes.clone(),
            name = name_sender,
            file = options.kubelet_log.clone()
        );
        spawn!("cri", cri::run, sink = sink(Source::Cri), nodes = nodes.clone());
        spawn!(
            "api",
            api::run,
            sink = sink(Source::Api),
            nodes = nodes.clone(),
            name = logged_name,
            enabled = !options.no_api
        );
        spawn!("vitals", vitals::run, sink = sink(Source::Process), nodes = nodes);
        drop(starting);
        let _ = started.recv_timeout(SOURCE_PATIENCE);
        Ok(Self { stop, sources, sender, hub, attached })
    }

    /// Whether the recording ended by itself: at its size limit, or on an error.
    pub fn has_ended(&self) -> bool {
        self.hub.is_finished()
    }

    pub fn finish(self, reason: &str) -> Finished {
        self.stop.send_replace(());
        let deadline = Instant::now() + SOURCE_PATIENCE;
        while self.sources.iter().any(|source| !source.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        // It fails only if the recorder has ended already.
        let _ = self.sender.send(Message::Finish { reason: reason.to_owned() });
        let summary = self.hub.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Finished { summary, attached: self.attached }
    }
}
