//! The history of each file in the manifest directory.

use std::collections::BTreeMap;

use events::{Event, FileOp, LogLine, ManifestChange, Nanos, PodDefinition, SECOND};

/// A file's content, from when it was complete until it changed.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub written: &'a Event,
    pub change: &'a ManifestChange,
    /// The event that replaced or removed it.
    pub ended: Option<&'a Event>,
}

impl<'a> Version<'a> {
    pub fn pod(&self) -> Option<&'a PodDefinition> {
        self.change.pod.as_ref()
    }

    /// Just after a write in place, the kubelet may still be complaining of the half-written file.
    pub fn is_refused_by(&self, event: &Event, refusal: &LogLine) -> bool {
        let is_whole = self.change.op == FileOp::MovedTo;
        let from_ns = self.written.at_ns + if is_whole { 0 } else { SECOND };
        refusal.field("file") == Some(&self.change.path)
            && (from_ns..self.until_ns()).contains(&event.at_ns)
    }

    pub fn until_ns(&self) -> Nanos {
        self.ended.map_or(Nanos::MAX, |event| event.at_ns)
    }
}

#[derive(Default)]
pub struct Manifests<'a> {
    /// By path, in the order that the kubelet lists them.
    pub files: BTreeMap<&'a str, Vec<Version<'a>>>,
    /// The directory's own appearances and disappearances.
    pub directory: Vec<(&'a Event, &'a ManifestChange)>,
}

impl<'a> Manifests<'a> {
    pub(super) fn add(&mut self, event: &'a Event, change: &'a ManifestChange) {
        if change.op.is_of_directory() {
            return self.directory.push((event, change));
        }
        let exists = !change.op.removes() && (change.hash.is_some() || !change.problems.is_empty());
        let versions = self.files.entry(&change.path).or_default();
        if let Some(current) = versions.last_mut().filter(|version| version.ended.is_none()) {
            if exists && current.change.hash == change.hash {
                return;
            }
            current.ended = Some(event);
        }
        if exists {
            versions.push(Version { written: event, change, ended: None });
        }
    }
}
