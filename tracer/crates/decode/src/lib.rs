//! Bytes to events: what flags, configs, manifests and logs say. Internal to kstrace, with no stable API.

pub mod certificate;
pub mod config;
pub mod duration;
pub mod files;
pub mod flags;
pub mod journal;
pub mod kubeconfig;
pub mod layout;
pub mod log;
pub mod manifest;
pub mod quote;
pub mod schema;
pub mod yaml;
