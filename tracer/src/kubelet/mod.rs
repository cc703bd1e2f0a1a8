//! Facts about kubelets: how they read their flags, config and manifests, and where they put pods.

pub mod certificate;
pub mod config;
pub mod duration;
pub mod files;
pub mod flags;
pub mod kubeconfig;
pub mod layout;
pub mod log;
pub mod manifest;
pub mod paths;
pub mod schema;
pub mod yaml;
