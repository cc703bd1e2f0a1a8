//! Observing a running node.

pub mod session;
pub mod source;
