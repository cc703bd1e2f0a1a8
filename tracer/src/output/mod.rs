//! Formats, one to a file, and the wording that they share.

pub mod describe;
pub mod files;
pub mod json;
pub mod lint;
pub mod report;
pub mod summary;
pub mod waterfall;
