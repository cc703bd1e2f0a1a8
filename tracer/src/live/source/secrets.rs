//! Tells the scrubber the exact values that a party may print.

use std::{fs, path::Path};

use decode::{
    files::Root,
    kubeconfig,
    manifest::{self, Manifest},
};
use events::{Settings, scrub::Scrubber, text_of};

pub fn learn_process(scrubber: &mut Scrubber, pid: u32) {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    text_of(&environment).split('\0').for_each(|entry| scrubber.learn_assignment(entry));
}

/// A file of `NAME=VALUE` lines, as systemd and shells read them.
pub fn learn_file(scrubber: &mut Scrubber, root: &Root, file: &str) {
    text_of(&root.read(file).unwrap_or_default())
        .lines()
        .for_each(|line| scrubber.learn_assignment(line));
}

pub fn learn_manifest(scrubber: &mut Scrubber, manifest: &Manifest) {
    manifest.environment.iter().for_each(|(name, value)| scrubber.learn_variable(name, value));
}

/// Its credentials and its static pods' environments, before any line of its log is read.
pub fn learn_kubelet(scrubber: &mut Scrubber, root: &Root, settings: &Settings) {
    for file in [&settings.kubeconfig, &settings.bootstrap_kubeconfig].into_iter().flatten() {
        kubeconfig::credentials(root, file).iter().for_each(|secret| scrubber.learn_secret(secret));
    }
    let Some(dir) = &settings.static_pod_path else { return };
    let names = root.find(dir).and_then(|dir| dir.list()).unwrap_or_default();
    for file in names.iter().map(|name| Path::new(dir).join(name)).chain([dir.into()]) {
        learn_manifest(scrubber, &manifest::parse("", &root.read(file).unwrap_or_default()));
    }
}
