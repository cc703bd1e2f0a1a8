//! Static pods: one entry for each run and UID, joined from manifests and the run's activity.

mod activity;
mod candidates;
mod join;
mod lives;
mod rebuilt;
mod stage;

use std::collections::BTreeMap;

use events::{Answer, Event, LogLine, Nanos, PodDefinition, Span, vocabulary};

use self::{activity::Activity, join::Join};
use super::{Cluster, Endpoint, Manifests, Mark, Run, Version};

pub use self::lives::{Crashes, Life};
pub use self::stage::PodStage;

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
    /// Its containers that started during this run.
    pub lives: Vec<Life<'a>>,
    pub crashes: Option<Crashes<'a>>,
}

/// The steps of a start, with the one between two milestones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Read,
    Admitted,
    SandboxAsked,
    SandboxMade,
    Started,
}

impl<'a> Pod<'a> {
    pub fn manifest(&self) -> &'a str {
        &self.version.change.path
    }

    pub fn mark(&self, step: PodStep) -> Option<Mark<'a>> {
        self.milestones.get(&step).copied()
    }

    /// The start of its containers that stayed up.
    pub fn up(&self) -> Option<Mark<'a>> {
        match &self.crashes {
            Some(crashes) => Some(crashes.recovery?.into())
                .into_iter()
                .chain([self.mark(PodStep::Started)?])
                .max_by_key(|it: &Mark<'a>| it.at_ns),
            None => self.mark(PodStep::Started),
        }
    }

    /// The same, for someone who had no more need of it after `until_ns`.
    pub fn up_by(&self, until_ns: Nanos) -> Option<Mark<'a>> {
        if self.first_death_ns().is_some_and(|at_ns| at_ns <= until_ns) {
            self.up()
        } else {
            self.mark(PodStep::Started)
        }
    }

    pub fn first_death_ns(&self) -> Option<Nanos> {
        Some(self.crashes.as_ref()?.lives[0].exit?.0.at_ns)
    }

    pub fn first_trouble_ns(&self) -> Option<Nanos> {
        self.failures
            .first()
            .map(|(event, _)| event.at_ns)
            .into_iter()
            .chain(self.first_death_ns())
            .min()
    }

    /// Each step that it took.
    pub fn progress(&self) -> Vec<(Mark<'a>, Progress)> {
        let steps = [
            (self.mark(PodStep::Read), Progress::Read),
            (self.mark(PodStep::Admitted), Progress::Admitted),
            (self.mark(PodStep::Sandbox), Progress::SandboxAsked),
            (self.sandbox_done.map(Mark::from), Progress::SandboxMade),
            (self.mark(PodStep::Started), Progress::Started),
        ];
        steps.into_iter().filter_map(|(mark, step)| Some((mark?, step))).collect()
    }

    /// A container that starts and dies is not ready.
    fn find_crashes(
        &mut self,
        run: &Run<'a>,
        cluster: &Cluster<'a>,
        endpoints: &[Endpoint<'a>],
        manifests: &Manifests<'a>,
    ) {
        let until_ns = run.end_ns.min(self.version.until_ns());
        self.lives = lives::lives(
            cluster.containers_of(self.uid.as_deref().unwrap_or_default()),
            run.exec.at_ns,
        );
        self.lives.retain(|life| life.started.at_ns <= run.end_ns);
        let own = endpoints.iter().filter(|endpoint| endpoint.target.name == self.definition.name);
        let answers = own.filter_map(|endpoint| endpoint.state_at(until_ns));
        let is_good_since = |at_ns| {
            answers.clone().any(|(event, state)| state.answer == Answer::Ok && event.at_ns >= at_ns)
        };
        // The kubelet stops a container on purpose when a file that defines its pod changes.
        let same_pod =
            manifests.files.values().flatten().filter(|version| {
                version.pod().is_some_and(|pod| pod.name == self.definition.name)
            });
        let was_edited = |life: Span| {
            same_pod.clone().any(|version| {
                life.contains(version.written.at_ns) || life.contains(version.until_ns())
            })
        };
        self.crashes = Crashes::among(
            &self.lives,
            Span::new(run.exec.at_ns, until_ns),
            was_edited,
            is_good_since,
        );
        if self.crashes.is_some() {
            let (up, ready) = (self.up(), self.milestones.remove(&PodStep::Ready));
            let later =
                up.zip(ready).map(|(up, ready)| if ready.at_ns < up.at_ns { up } else { ready });
            self.milestones.extend(later.map(|mark| (PodStep::Ready, mark)));
        }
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
        found.iter_mut().for_each(|pod| pod.find_crashes(run, cluster, endpoints, manifests));
        previous_run = pods.len()..pods.len() + found.len();
        pods.extend(found);
    }
    pods
}
