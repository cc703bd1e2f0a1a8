//! The path through the kubelet's own construction, and through a static pod.

use events::{ContainerState, Kind, Nanos, SECOND, Topic, paths};

use super::{
    chain::{PAUSE, Steps},
    settled,
};
use crate::model::{Mark, Pod, PodStep, RunStep};

/// The longest that the sync loop sleeps while the runtime is not ready.
const SYNC_LOOP_BACK_OFF: Nanos = 5 * SECOND;
/// Each held step waits this long for the node informer.
const INFORMER_STEP: Nanos = 10 * SECOND;
pub const STARTING_MANAGERS: &str = "starting its servers and managers";

impl<'a> Steps<'_, '_, 'a> {
    pub fn step(&self, step: RunStep) -> Option<Mark<'a>> {
        self.run.milestones.get(&step).copied()
    }

    pub fn build_itself(&mut self) {
        let built = self
            .run
            .first_listing
            .map(Mark::from)
            .or(self.step(RunStep::HostnameRead))
            .or(self.step(RunStep::HealthzOk))
            .or(self.run.first_logged(Topic::Started));
        if let Some(config_read) = self.step(RunStep::ConfigRead) {
            self.work(Some(config_read), "loading");
        }
        match (built, self.run.exit) {
            (None, Some((_, exit))) => {
                self.work(None, &format!("a run that {}", crate::text::exit(exit)))
            }
            _ => self.work(built, "setting up, and connecting to the runtime"),
        }
    }

    /// A standalone kubelet waits for the pod that starts last, or for one that never does.
    pub fn start_pods(&mut self) {
        let pods = self.timeline.pods_of(self.index).filter(|pod| !pod.inherited);
        let pods = pods.filter(|pod| {
            pod.at(PodStep::Started).is_some() || pod.version.until_ns() > self.run.end_ns
        });
        match pods.max_by_key(|pod| pod.at(PodStep::Started).unwrap_or(Nanos::MAX)) {
            Some(pod) => self.start_pod(pod),
            None => {
                self.reach_pod_workers(settled(self.timeline, self.index), "taking over its pods")
            }
        }
    }

    /// Up to the first thing that the kubelet does for a pod.
    fn reach_pod_workers(&mut self, until: Option<Mark<'a>>, label: &str) {
        self.wait_while_logged(
            until,
            Topic::NodeSyncWait,
            INFORMER_STEP,
            "the kubelet's node informer, in 10 s steps",
            STARTING_MANAGERS,
        );
        self.wait_while_logged(
            until,
            Topic::SyncLoopBlocked,
            SYNC_LOOP_BACK_OFF,
            "the sync loop to find the runtime ready",
            STARTING_MANAGERS,
        );
        let sync_loop = self.run.first_logged(Topic::SyncLoopStarted);
        if let Some(sync_loop) = sync_loop.filter(|mark| mark.at_ns < self.end_ns(until)) {
            self.work(Some(sync_loop), STARTING_MANAGERS);
        }
        self.work(until, label);
    }

    pub fn start_pod(&mut self, pod: &Pod<'a>) {
        let step = |step| pod.milestones.get(&step).copied();
        let (name, file) = (&pod.definition.name, pod.manifest());
        self.wait_elsewhere(
            step(PodStep::Written),
            &format!("{} to be written", paths::file_name(file)),
        );
        if self.end_ns(step(PodStep::Read)) - self.now_ns() > PAUSE && self.waits_for_relist(pod) {
            let period = self.run.settings().map_or(0, |settings| settings.file_check_frequency_ns);
            self.wait_for_timer(
                step(PodStep::Read),
                period,
                &format!("the next relist of {}", paths::parent(file)),
            );
        }
        self.work(step(PodStep::Read), "reading manifests");

        let admitted = step(PodStep::Admitted).or(step(PodStep::Sandbox));
        self.wait_for_predecessor(pod, admitted);
        if admitted.is_none() {
            self.wait_on_failure(pod, None);
        }
        self.reach_pod_workers(admitted, &format!("admitting pod {name}"));
        self.wait_on_failure(pod, step(PodStep::Sandbox));
        self.work(step(PodStep::Sandbox), &format!("preparing pod {name}"));
        if let Some(done) = pod.sandbox_done {
            self.wait_on_failure(pod, Some(done.into()));
            self.wait(
                Some(done.into()),
                &format!("the runtime to create the sandbox of pod {name}"),
            );
        }
        self.wait_on_failure(pod, step(PodStep::Started));
        let containers =
            self.timeline.cluster.containers_of(pod.uid.as_deref().unwrap_or_default());
        let started_ns = self.end_ns(step(PodStep::Started));
        for (event, container) in containers.iter().filter(|(event, container)| {
            event.at_ns < started_ns && !pod.definition.containers.contains(&container.name)
        }) {
            let awaited = match container.state {
                ContainerState::Exited => {
                    format!("init container {} of pod {name} to finish", container.name)
                }
                _ => {
                    format!("the runtime to start init container {} of pod {name}", container.name)
                }
            };
            self.wait_elsewhere(Some((*event).into()), &awaited);
        }
        self.wait(
            step(PodStep::Started),
            &format!("the runtime to pull and start the containers of pod {name}"),
        );
    }

    /// A listing opens the directory just before its files; an event's read does not.
    fn waits_for_relist(&self, pod: &Pod<'a>) -> bool {
        let Some(read_ns) = pod.at(PodStep::Read) else { return true };
        if self.run.is_rebuilt {
            return self.run.first_logged(Topic::ManifestPathMissing).is_some();
        }
        let listings = self.run.calls_on(self.run.manifest_path().unwrap_or_default());
        let mut listings = listings.filter(|(event, _)| matches!(event.kind, Kind::Open(_)));
        listings.any(|(event, _)| (self.now_ns() + PAUSE..=read_ns).contains(&event.at_ns))
    }

    /// A new UID cannot start until the earlier pod of that name has stopped.
    fn wait_for_predecessor(&mut self, pod: &Pod<'a>, admitted: Option<Mark<'a>>) {
        let cluster = &self.timeline.cluster;
        let is_predecessor =
            |other: &&Pod<'a>| other.definition.name == pod.definition.name && other.uid != pod.uid;
        let predecessors = self
            .timeline
            .pods_of(self.index)
            .filter(is_predecessor)
            .filter_map(|other| other.uid.as_deref());
        let exits = predecessors
            .flat_map(|uid| cluster.containers_of(uid))
            .filter(|(_, container)| container.state == ContainerState::Exited);
        if exits
            .into_iter()
            .any(|(event, _)| (self.now_ns()..self.end_ns(admitted)).contains(&event.at_ns))
        {
            self.wait(admitted, &format!("the earlier pod {} to stop", pod.definition.name));
        }
    }

    /// If the kubelet says why the pod cannot reach `next`, that is what is awaited.
    fn wait_on_failure(&mut self, pod: &Pod<'a>, next: Option<Mark<'a>>) {
        let span = self.now_ns()..self.end_ns(next);
        let mut reasons = pod.failures.iter().filter(|(event, _)| span.contains(&event.at_ns));
        if let Some(reason) = reasons.find_map(|(_, line)| line.field("reason")) {
            self.wait(next, &format!("pod {} to get past {reason}", pod.definition.name));
        }
    }
}
