//! The manifests that a run could have taken its pods from.

use std::collections::BTreeMap;

use events::{Event, Nanos, PodDefinition, paths};

use super::activity::{Activity, Instance};
use crate::model::{Manifests, Run, Version, first_from};

/// One content of one file, as this run could have read it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub version: Version<'a>,
    pub definition: &'a PodDefinition,
    pub read: Option<&'a Event>,
}

/// By namespace and name.
pub type Groups<'a> = BTreeMap<(&'a str, &'a str), Vec<Candidate<'a>>>;

pub fn by_pod<'a>(run: &Run<'a>, manifests: &Manifests<'a>, activity: &Activity<'a>) -> Groups<'a> {
    let mut groups = Groups::new();
    let is_mine = |path: &str| {
        run.manifest_path().is_some_and(|mine| path == mine || paths::parent(path) == mine)
    };
    for (path, versions) in manifests.files.iter().filter(|(path, _)| is_mine(path)) {
        for version in versions.iter().filter(|version| {
            version.written.at_ns <= run.end_ns && version.until_ns() > run.exec.at_ns
        }) {
            let Some(definition) = version.pod() else { continue };
            let read = first_from(activity.reads.get(*path), version.written.at_ns)
                .filter(|read| read.at_ns < version.until_ns());
            let group = groups.entry((&definition.namespace, &definition.name)).or_default();
            match group.last_mut() {
                // A new comment makes no new pod.
                Some(last)
                    if last.read.is_some()
                        && last.version.change.path == *path
                        && last.definition == definition
                        && last.version.until_ns() == version.written.at_ns =>
                {
                    last.version.ended = version.ended;
                }
                _ if read.is_some() || version.until_ns() > run.end_ns => {
                    group.push(Candidate { version: *version, definition, read })
                }
                _ => {}
            }
        }
    }
    groups
}

/// The manifest's pod that a `NAME-NODE` stands for, and the node's name. Pods from the API server
/// have UIDs with dashes.
pub fn owner<'a, 'i>(
    groups: &Groups<'a>,
    uid: &str,
    instance: &'i Instance<'_>,
) -> Option<((&'a str, &'a str), &'i str)> {
    instance.full_name.rmatch_indices('-').find_map(|(at, _)| {
        let name = &instance.full_name[..at];
        let group = groups.get(&(instance.namespace.as_str(), name))?;
        let PodDefinition { namespace, name, .. } = group.first()?.definition;
        let is_static = !uid.contains('-')
            || group.iter().any(|candidate| candidate.definition.uid.as_deref() == Some(uid));
        is_static.then(|| ((&**namespace, &**name), &instance.full_name[at + 1..]))
    })
}

/// The file that the kubelet read last wins, and a listing reads them in order of name.
pub fn winner_at<'a>(
    activity: &Activity<'a>,
    group: &[Candidate<'a>],
    at_ns: Nanos,
) -> Option<Candidate<'a>> {
    let last_read = |candidate: &&Candidate<'a>| {
        let reads = activity.reads.get(&candidate.version.change.path)?;
        let before =
            reads.partition_point(|read| read.at_ns <= at_ns.min(candidate.version.until_ns()));
        reads[..before]
            .last()
            .map(|read| read.at_ns)
            .filter(|read_ns| *read_ns >= candidate.version.written.at_ns)
    };
    group
        .iter()
        .filter(|candidate| candidate.version.written.at_ns <= at_ns)
        .max_by_key(last_read)
        .copied()
}
