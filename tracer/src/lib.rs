//! The `kstrace` command, which tells why a Kubernetes node was slow to start.
//!
//! The command line and the timeline JSON are its interface; this library is only its entry point.

mod analysis;
mod boots;
mod cli;
mod collector;
mod compare;
mod event;
mod finding;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod kubelet;
mod lint;
mod output;
#[cfg(test)]
mod properties;
mod recording;
mod redact;
mod session;
mod source;
#[cfg(test)]
mod testing;
mod text;
mod timeline;
mod tui;

pub use cli::main;
