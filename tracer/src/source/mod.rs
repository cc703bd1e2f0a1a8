//! Sources observe the node and send events. Each has a thread of its own, so that one that hangs
//! stalls no other.

pub mod api;
pub mod clock;
pub mod cri;
pub mod discovery;
pub mod files;
pub mod health;
pub mod http;
pub mod inquiry;
pub mod kernel;
pub mod log;
pub mod manifests;
pub mod mounts;
pub mod network;
pub mod procfs;
pub mod roster;
pub mod scan;
mod sink;
pub mod systemd;
pub mod targets;
pub mod vitals;
mod wake;

use std::{
    error::Error,
    hash::{BuildHasher, RandomState},
    io,
    thread::JoinHandle,
};

use tokio::sync::watch;

pub use self::sink::{Backlog, Message, Sink};

/// Runs a source until it ends or `stop` changes.
pub fn spawn<F: Future<Output = ()>>(
    name: &str,
    mut stop: watch::Receiver<()>,
    source: impl FnOnce() -> F + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        tokio::task::LocalSet::new().block_on(&runtime, async {
            tokio::select! {
                () = source() => {}
                _ = stop.changed() => {}
            }
        });
        // A name lookup cannot be cancelled, and is not worth waiting for.
        runtime.shutdown_background();
    })
}

/// Waits for a new value; for ever, once there can be none.
pub async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        std::future::pending().await
    }
}

/// From 0 to 1, so that a fleet's nodes do not retry in step.
pub fn jitter() -> f64 {
    RandomState::new().hash_one(0) as f64 / u64::MAX as f64
}

/// The innermost error. The outer ones say little, or hold a verifier's whole log.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
