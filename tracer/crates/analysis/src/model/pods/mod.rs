//! Static pods: one entry for each run and UID, joined from manifests and the run's activity.

mod activity;
mod candidates;
mod join;
mod rebuilt;

use std::collections::BTreeMap;

use events::{Event, LogLine, Nanos, PodDefinition, vocabulary};

use self::{activity::Activity, join::Join};
use super::{Cluster, Endpoint, Manifests, Mark, Run, Version};

vocabulary! {
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum PodStep {
        Written,
        Read,
        Admitted,
        Sandbox,
        Started,
        Mirrored,
        Ready,
    }
}

pub struct Pod<'a> {
    pub run: usize,
    pub definition: &'a PodDefinition,
    /// The file that won.
    pub version: Version<'a>,
    pub uid: Option<String>,
    /// It was there before this run, or before the recording.
    pub inherited: bool,
    /// This run made its directory, so nothing of it was running before.
    pub is_new: bool,
    /// The first sign that the runtime had answered the request for a sandbox.
    pub sandbox_done: Option<&'a Event>,
    /// What the kubelet logged as wrong with it.
    pub failures: Vec<(&'a Event, &'a LogLine)>,
    pub milestones: BTreeMap<PodStep, Mark<'a>>,
}

impl<'a> Pod<'a> {
    pub fn manifest(&self) -> &'a str {
        &self.version.change.path
    }

    pub fn at(&self, step: PodStep) -> Option<Nanos> {
        self.milestones.get(&step).map(|mark| mark.at_ns)
    }
}

pub(super) fn build<'a>(
    runs: &mut [Run<'a>],
    manifests: &Manifests<'a>,
    cluster: &Cluster<'a>,
    endpoints: &[Endpoint<'a>],
    recording_start_ns: Nanos,
) -> Vec<Pod<'a>> {
    let mut pods: Vec<Pod<'a>> = Vec::new();
    let mut previous_run = 0..0;
    for (index, run) in runs.iter_mut().enumerate() {
        // A run that died before it looked for manifests has no pods.
        if (run.start_seen && run.first_listing.is_none()) || (run.is_rebuilt && run.has_failed()) {
            continue;
        }
        let activity = Activity::of(run, cluster);
        let groups = candidates::by_pod(run, manifests, &activity);
        let mut uids: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (uid, instance) in &activity.instances {
            if let Some((key, node_name)) = candidates::owner(&groups, uid, instance) {
                // A sandbox or a mirror can be left from under another name.
                if instance.sandbox().is_some() || !run.start_seen {
                    run.node_name.get_or_insert_with(|| node_name.to_owned());
                }
                uids.entry(key).or_default().push(uid);
            }
        }
        let unseen_before_ns = if run.start_seen { Nanos::MIN } else { recording_start_ns };
        let join = Join {
            index,
            run,
            activity: &activity,
            cluster,
            endpoints,
            earlier: &pods[previous_run],
            unseen_before_ns,
        };
        let mut found: Vec<Pod<'a>> = groups
            .iter()
            .flat_map(|(key, group)| join.pods(group, uids.get(key).map_or(&[], Vec::as_slice)))
            .collect();
        join.claim_last_directory(&mut found);
        if run.is_rebuilt {
            found.iter_mut().for_each(|pod| rebuilt::restore(pod, run, cluster));
        }
        found.sort_by_key(|pod| pod.at(PodStep::Read).unwrap_or(Nanos::MAX));
        previous_run = pods.len()..pods.len() + found.len();
        pods.extend(found);
    }
    pods
}
