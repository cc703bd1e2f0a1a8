//! What one run did about pods, sorted out of its syscalls, its log and the runtime's records.

use std::collections::BTreeMap;

use events::{Event, Kind, Topic, paths};
use foldhash::{HashMap, HashSet};

use crate::model::{Cluster, Run};

/// One pod UID whose name is known.
#[derive(Default)]
pub struct Instance<'a> {
    pub namespace: String,
    /// With the node's name as its suffix.
    pub full_name: String,
    /// The kubelet makes this directory just before it asks for a sandbox.
    log_dir_made: Option<&'a Event>,
    /// If the directory is there already, as after a reboot, it only stats it.
    log_dir_stats: Vec<&'a Event>,
    sandbox_created: Option<&'a Event>,
    /// Calls on its containers' log directories, which follow the sandbox.
    pub container_dir_calls: Vec<&'a Event>,
    /// Each container's first log link, made just after the container starts.
    pub links: BTreeMap<String, &'a Event>,
    /// This run's log names it.
    pub is_logged: bool,
}

#[derive(Default)]
pub struct Activity<'a> {
    /// Successful opens of each manifest.
    pub reads: HashMap<String, Vec<&'a Event>>,
    /// Calls in each UID's pod directory.
    pub touches: HashMap<String, Vec<&'a Event>>,
    pub instances: BTreeMap<String, Instance<'a>>,
}

impl<'a> Activity<'a> {
    pub fn of(run: &Run<'a>, cluster: &Cluster<'a>) -> Self {
        let mut activity = Self::default();
        activity.add_calls(run);
        for (_, line) in run
            .logs
            .iter()
            .filter(|(_, line)| matches!(line.topic, Topic::PodNamed | Topic::PodFailed))
        {
            if let Some(((namespace, name), uid)) =
                line.field("pod").and_then(|pod| pod.split_once('/')).zip(line.field("uid"))
            {
                activity.instance(namespace, name, uid).is_logged = true;
            }
        }
        let mut seen = HashSet::default();
        for (event, sandbox) in
            cluster.sandboxes.iter().filter(|(event, _)| event.at_ns <= run.end_ns)
        {
            let instance = activity.instance(&sandbox.namespace, &sandbox.name, &sandbox.uid);
            if seen.insert(&sandbox.sandbox_id)
                && event.at_ns >= run.exec.at_ns
                && instance.sandbox_created.is_none()
            {
                instance.sandbox_created = Some(event);
            }
        }
        for (_, mirror) in cluster.mirrors.iter().filter(|(event, _)| event.at_ns <= run.end_ns) {
            activity.instance(&mirror.namespace, &mirror.name, &mirror.uid);
        }
        activity
    }

    fn add_calls(&mut self, run: &Run<'a>) {
        let Some((settings, manifests)) = run.settings().zip(run.manifest_path()) else { return };
        for event in &run.calls {
            if let Kind::Symlink(link) = &event.kind
                && link.result == 0
                && link.path.starts_with(paths::CONTAINER_LOG_LINKS)
                && let Some(log) = paths::pod_log(&settings.pod_logs_dir, &link.target)
                && let Some(container) = log.container
            {
                self.instance(log.namespace, log.name, log.uid)
                    .links
                    .entry(container.to_owned())
                    .or_insert(event);
            }
            let Some(call) = event.file_call() else { continue };
            let path = run.absolute(&call.path);
            if let Some(uid) = paths::pod_uid(&settings.root_dir, &path) {
                self.touches.entry(uid.to_owned()).or_default().push(event);
            } else if let Some(log) = paths::pod_log(&settings.pod_logs_dir, &path) {
                let instance = self.instance(log.namespace, log.name, log.uid);
                match event.kind {
                    _ if log.container.is_some() => instance.container_dir_calls.push(event),
                    Kind::Mkdir(_) if call.succeeded() => {
                        instance.log_dir_made = instance.log_dir_made.or(Some(event))
                    }
                    Kind::Stat(_) => instance.log_dir_stats.push(event),
                    _ => {}
                }
            } else if matches!(event.kind, Kind::Open(_))
                && call.succeeded()
                && (path == manifests || paths::parent(&path) == manifests)
            {
                self.reads.entry(path.into_owned()).or_default().push(event);
            }
        }
    }

    fn instance(&mut self, namespace: &str, name: &str, uid: &str) -> &mut Instance<'a> {
        let new = || Instance {
            namespace: namespace.to_owned(),
            full_name: name.to_owned(),
            ..Instance::default()
        };
        self.instances.entry(uid.to_owned()).or_insert_with(new)
    }

    /// Whether this run made the UID's pod directory, and so found no such pod running.
    pub fn is_new(&self, uid: &str) -> bool {
        let makes_it = |event: &&Event| matches!(&event.kind, Kind::Mkdir(call) if call.succeeded() && call.path.ends_with(uid));
        self.touches.get(uid).is_some_and(|touches| touches.iter().any(makes_it))
    }
}

impl<'a> Instance<'a> {
    /// The request for a sandbox, if this run made one.
    pub fn sandbox(&self) -> Option<&'a Event> {
        let found_again = || match self.sandbox_created {
            Some(created) => self
                .log_dir_stats
                .iter()
                .copied()
                .rfind(|stat| stat.at_ns <= created.at_ns)
                .or(Some(created)),
            None => {
                let first_ns = self.links.values().map(|link| link.at_ns).min()?;
                self.log_dir_stats.iter().copied().find(|stat| stat.at_ns < first_ns)
            }
        };
        self.log_dir_made.or_else(found_again)
    }
}
