//! Joins one pod's manifests with the UIDs that a run had for it, and finds their milestones.

use std::collections::BTreeMap;

use events::{Answer, ContainerState, Event, Nanos, PodDefinition, Topic};

use super::{
    Pod, PodStep,
    activity::{Activity, Instance},
    candidates::{Candidate, winner_at},
};
use crate::model::{
    Cluster, Endpoint, Mark, Run,
    cluster::{API_GRAIN, dated},
    first_from,
};

pub struct Join<'j, 'a> {
    pub index: usize,
    pub run: &'j Run<'a>,
    pub activity: &'j Activity<'a>,
    pub cluster: &'j Cluster<'a>,
    pub endpoints: &'j [Endpoint<'a>],
    /// The pods of the run before.
    pub earlier: &'j [Pod<'a>],
    /// What was written before this had been read before the recording began.
    pub unseen_before_ns: Nanos,
}

/// The last of one event for each of the pod's containers, if each has one.
fn last_of_containers<'a>(
    definition: &PodDefinition,
    event_of: impl Fn(&str) -> Option<&'a Event>,
) -> Option<&'a Event> {
    let events: Option<Vec<_>> = definition.containers.iter().map(|name| event_of(name)).collect();
    events?.into_iter().max_by_key(|event| event.at_ns)
}

impl<'a> Join<'_, 'a> {
    pub fn pods(&self, group: &[Candidate<'a>], uids: &[&str]) -> Vec<Pod<'a>> {
        let first_read_ns = group
            .iter()
            .filter_map(|candidate| Some(candidate.read?.at_ns))
            .min()
            .unwrap_or(Nanos::MAX);
        let mut pods: Vec<Pod<'a>> = Vec::new();
        let mut taken_over = Vec::new();
        let at_start = Self::winner_of_listing(group, self.began_ns());
        for (uid, instance) in
            uids.iter().filter_map(|uid| Some((*uid, self.activity.instances.get(*uid)?)))
        {
            if let Some((winner, started)) = at_start
                .and_then(|winner| Some((winner, self.running_before(uid, winner.definition)?)))
            {
                taken_over.push(self.pod(winner, Some(uid), Some(started)));
            } else if instance.sandbox().is_some()
                || instance.is_logged
                || self.activity.is_new(uid)
            {
                let touched = first_from(self.activity.touches.get(uid), first_read_ns)
                    .or(instance.sandbox());
                let winner = winner_at(
                    self.activity,
                    group,
                    touched.map_or(self.run.end_ns, |touched| touched.at_ns),
                );
                pods.extend(winner.map(|winner| self.pod(winner, Some(uid), None)));
            }
        }
        let has = |pods: &[Pod<'a>], path: &str, definition: &PodDefinition| {
            pods.iter().any(|pod| pod.manifest() == path && pod.definition == definition)
        };
        // A running pod whose manifest got another UID is on its way out.
        taken_over.retain(|old| !has(&pods, old.manifest(), old.definition));
        pods.extend(taken_over);

        // What the kubelet has taken up, or will at its next look, may have left no trace yet.
        let is_current =
            |candidate: &&Candidate<'a>| candidate.version.until_ns() > self.run.end_ns;
        let unread = group.iter().rfind(is_current).filter(|last| last.read.is_none()).copied();
        if let Some(winner) = unread.or_else(|| winner_at(self.activity, group, self.run.end_ns))
            && !has(&pods, &winner.version.change.path, winner.definition)
        {
            let only_known =
                if let [uid] = uids { Some(*uid).filter(|_| pods.is_empty()) } else { None };
            pods.push(self.pod(winner, winner.definition.uid.as_deref().or(only_known), None));
        }
        pods
    }

    /// Among the files that were there at `at_ns`, the last by name.
    fn winner_of_listing(group: &[Candidate<'a>], at_ns: Nanos) -> Option<Candidate<'a>> {
        group
            .iter()
            .rfind(|candidate| {
                (candidate.version.written.at_ns..candidate.version.until_ns()).contains(&at_ns)
            })
            .copied()
    }

    /// The start of the last container of a pod that was running when the run, or the recording, began.
    fn running_before(&self, uid: &str, definition: &PodDefinition) -> Option<&'a Event> {
        let began_ns = self.began_ns();
        let containers = self.cluster.containers_of(uid);
        let running = |name: &str| {
            let (event, started) = containers.iter().rfind(|(event, container)| {
                event.at_ns < began_ns
                    && container.name == name
                    && container.state == ContainerState::Started
            })?;
            // After a reboot the runtime dates the exit from when it noticed.
            let has_exited = containers.iter().any(|(exit, container)| {
                container.container_id == started.container_id
                    && container.state == ContainerState::Exited
                    && exit.at_ns < began_ns
            });
            (event.at_ns >= 0 && !has_exited).then_some(*event)
        };
        last_of_containers(definition, running).filter(|_| !self.activity.is_new(uid))
    }

    fn began_ns(&self) -> Nanos {
        self.run.first_listing.map_or(self.unseen_before_ns, |listing| listing.at_ns)
    }

    /// Without the runtime's word, a pod that the run before had started is taken to be running.
    fn carried_over(
        &self,
        winner: Candidate<'a>,
        instance: Option<&Instance<'a>>,
    ) -> Option<&Pod<'a>> {
        let is_same = |pod: &&Pod<'a>| {
            pod.manifest() == winner.version.change.path && pod.definition == winner.definition
        };
        let is_unknown = self.cluster.runtime.is_empty()
            && instance.is_none_or(|instance| instance.sandbox().is_none());
        self.earlier
            .iter()
            .rfind(is_same)
            .filter(|pod| is_unknown && pod.at(PodStep::Started).is_some())
    }

    fn pod(
        &self,
        winner: Candidate<'a>,
        uid: Option<&str>,
        running_since: Option<&'a Event>,
    ) -> Pod<'a> {
        let Candidate { version, definition, read } = winner;
        let instance = uid.and_then(|uid| self.activity.instances.get(uid));
        let carried = self.carried_over(winner, instance);
        let uid = uid.or(carried.and_then(|pod| pod.uid.as_deref()));
        let running_since = running_since
            .or(carried.and_then(|pod| Some(pod.milestones.get(&PodStep::Started)?.event)));
        let is_unseen = version.written.at_ns < self.unseen_before_ns;
        let inherited = running_since.is_some() || (is_unseen && self.cluster.runtime.is_empty());
        let read = read.filter(|_| !is_unseen);
        // Before its sync loop, a kubelet touches old pods' directories only to find their volumes.
        let loop_ns = self
            .run
            .logged(Topic::SyncLoopStarted)
            .next()
            .map_or(Nanos::MIN, |(event, _)| event.at_ns);
        let admitted = uid.zip(read).and_then(|(uid, read)| {
            first_from(self.activity.touches.get(uid), read.at_ns.max(loop_ns))
        });
        let sandbox = instance.and_then(Instance::sandbox).filter(|_| !inherited);
        let started = match running_since {
            Some(event) => Some(Mark { inherited: true, ..event.into() }),
            None => self.started(uid, definition, instance).map(Mark::from),
        };
        let mirrored = uid.and_then(|uid| self.mirrored(uid));
        let steps = [
            (PodStep::Written, Some(version.written.into())),
            (PodStep::Read, read.map(Mark::from)),
            (PodStep::Admitted, admitted.map(Mark::from)),
            (PodStep::Sandbox, sandbox.map(Mark::from)),
            (PodStep::Started, started),
            (PodStep::Mirrored, mirrored),
            (
                PodStep::Ready,
                started
                    .and_then(|started| self.ready(uid, definition, started, mirrored.is_some())),
            ),
        ];
        let milestones: BTreeMap<_, _> =
            steps.into_iter().filter_map(|(step, mark)| Some((step, mark?))).collect();
        let sandbox_done = instance.zip(sandbox).and_then(|(instance, request)| {
            first_from(Some(&instance.container_dir_calls), request.at_ns)
        });
        let full_name = instance
            .map(|instance| &*instance.full_name)
            .map(str::to_owned)
            .or_else(|| Some(format!("{}-{}", definition.name, self.run.node_name.as_ref()?)));
        let is_about_it = |pod: &str| {
            pod.split_once('/') == full_name.as_deref().map(|name| (&*definition.namespace, name))
        };
        let failures = self.run.logged(Topic::PodFailed).filter(|(event, line)| {
            line.field("uid").map_or_else(
                || line.field("pod").is_some_and(is_about_it),
                |logged| Some(logged) == uid,
            ) && (version.written.at_ns..version.until_ns()).contains(&event.at_ns)
        });
        let is_new = uid.is_some_and(|uid| self.activity.is_new(uid));
        Pod {
            run: self.index,
            definition,
            version,
            uid: uid.map(str::to_owned),
            inherited,
            is_new,
            sandbox_done,
            failures: failures.collect(),
            milestones,
            lives: Vec::new(),
            crashes: None,
        }
    }

    fn started(
        &self,
        uid: Option<&str>,
        definition: &PodDefinition,
        instance: Option<&Instance<'a>>,
    ) -> Option<&'a Event> {
        let alive = self.run.exec.at_ns..=self.run.end_ns;
        last_of_containers(definition, |name| {
            let mut starts = self.cluster.containers_of(uid?).iter();
            let start = starts.find(|(event, container)| {
                container.name == name
                    && container.state == ContainerState::Started
                    && alive.contains(&event.at_ns)
            });
            start.map(|(event, _)| *event).or_else(|| instance?.links.get(name).copied())
        })
    }

    fn mirrored(&self, uid: &str) -> Option<Mark<'a>> {
        let mirrors =
            self.cluster.mirrors.iter().filter(|(_, mirror)| mirror.uid == uid && !mirror.deleted);
        let mark = mirrors
            .map(|(event, mirror)| dated(event, mirror.created_ns))
            .find(|mark| mark.at_ns <= self.run.end_ns)?;
        Some(Mark { inherited: mark.at_ns < self.began_ns(), ..mark })
    }

    /// As its mirror pod says. Without one, as its own endpoint does, or at its start if it has no endpoint.
    fn ready(
        &self,
        uid: Option<&str>,
        definition: &PodDefinition,
        started: Mark<'a>,
        is_mirrored: bool,
    ) -> Option<Mark<'a>> {
        let ready = if is_mirrored {
            let is_since_start =
                |changed_ns: Option<Nanos>| changed_ns >= Some(started.at_ns - API_GRAIN);
            let mut mirrors = self.cluster.mirrors.iter();
            let (event, mirror) = mirrors.find(|(_, mirror)| {
                Some(&*mirror.uid) == uid && mirror.ready && is_since_start(mirror.ready_changed_ns)
            })?;
            dated(event, mirror.ready_changed_ns)
        } else if definition.has_readiness_probe {
            let mut states = self
                .endpoints
                .iter()
                .filter(|endpoint| endpoint.target.name == definition.name)
                .flat_map(|endpoint| &endpoint.states);
            states
                .find(|(event, state)| state.answer == Answer::Ok && event.at_ns >= started.at_ns)?
                .0
                .into()
        } else {
            started
        };
        Some(Mark { at_ns: ready.at_ns.max(started.at_ns), inherited: started.inherited, ..ready })
            .filter(|ready| ready.at_ns <= self.run.end_ns)
    }

    /// A pod directory has no name in its path. If just one is unaccounted for, and just one pod,
    /// they belong together.
    pub fn claim_last_directory(&self, pods: &mut [Pod<'a>]) {
        let is_unclaimed = |uid: &&String| {
            !uid.contains('-')
                && !self.activity.instances.contains_key(*uid)
                && self.activity.is_new(uid)
        };
        let directories: Vec<&String> = self.activity.touches.keys().filter(is_unclaimed).collect();
        let mut nameless: Vec<&mut Pod<'a>> = pods
            .iter_mut()
            .filter(|pod| pod.uid.is_none() && pod.at(PodStep::Read).is_some())
            .collect();
        if let ([uid], [pod]) = (&directories[..], &mut nameless[..]) {
            let read = pod.milestones.get(&PodStep::Read).map(|read| read.event);
            **pod = self.pod(
                Candidate { version: pod.version, definition: pod.definition, read },
                Some(uid),
                None,
            );
        }
    }
}
