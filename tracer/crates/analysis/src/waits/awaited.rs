//! What can be awaited, and what a kubelet can be at. These carry names, never a sentence.

use std::borrow::Cow;

use events::{Event, Exit, FileState, LogLine, PodDefinition, Runtime, Unit};

use crate::model::PodStage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited<'a> {
    Kernel,
    UnitFiles,
    /// A unit that the subject is ordered after, with all that this one waited for.
    Ordering(&'a Unit),
    /// A unit that runs the script which starts the kubelet, with all that it waited for.
    Starter(&'a Unit),
    /// A unit's own start.
    Unit(&'a Unit),
    /// A unit that failed, and without which the kubelet's cannot start.
    Requirement(&'a Unit),
    /// The kubelet's unit has begun, and has yet to run it.
    Launch(&'a Unit),
    Restart,
    Run(usize),
    Continuation,
    Call(&'a str),
    Lookup(&'a str),
    Retries(&'a str),
    /// Whatever is wrong with the runtime.
    Runtime,
    RuntimeSocket(&'a str, RuntimeTrouble),
    RuntimeReady(&'a Runtime),
    SyncLoop,
    NodeInformer,
    /// A static pod, with all that it waited for.
    Pod(&'a PodDefinition),
    Manifest(&'a str),
    Relist(&'a str),
    Predecessor(&'a str),
    /// The end of a failure that the kubelet reports.
    PodFailure {
        pod: &'a str,
        stage: PodStage,
        line: &'a LogLine,
    },
    Sandbox(&'a str),
    InitContainer {
        pod: &'a str,
        container: &'a str,
    },
    Containers(&'a str),
    /// A container that stays up.
    Survival {
        pod: &'a str,
        container: &'a str,
    },
    PodReady(&'a str),
    Registration,
    /// The API server's first answer.
    ApiServer {
        server: Server<'a>,
        /// Its answer to the kubelet was the first that was seen.
        until_registered: bool,
    },
    ReadyCheck(Option<&'a str>),
    /// The certificate that was asked for with this bootstrap kubeconfig.
    Certificate(&'a str),
    /// The end of the failures to register that this line tells of.
    Acceptance(&'a LogLine),
    RegistrationBackOff,
    RegistrationAnswer,
    NetworkConfig(NetworkConfig<'a>),
    NodeCache,
    StatusReport,
    /// The end of all startup taints.
    Schedulable,
    Taint(&'a str),
    /// A pod from the API, with all that it waited for.
    Workload(&'a str),
    Binding(&'a str),
    /// The kubelet's taking a pod in and mounting its volumes, with no failure.
    Admission(&'a str),
    /// A volume that failed to mount.
    Volume {
        pod: &'a str,
        name: Option<&'a str>,
    },
    Pull(&'a str),
    PullQueue {
        behind: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server<'a> {
    Url(&'a str),
    /// A static pod on this node.
    Pod(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuntimeTrouble {
    Absent,
    Refusing,
    Silent,
    NoCri,
    /// The kubelet gave up on it, and its calls were not seen.
    GivenUp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NetworkConfig<'a> {
    /// Where the runtime looks.
    pub dir: &'a str,
    pub file: Option<(&'a Event, &'a FileState)>,
    /// The file was there, and the runtime did not take it up.
    pub is_ignored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity<'a> {
    Loading,
    SettingUp,
    /// A run that ended before it was set up.
    Dying(Exit),
    StartingManagers,
    ReadingManifests,
    Admitting(&'a str),
    Preparing(&'a str),
    TakingOver,
    Registering,
    Reporting,
}

impl<'a> Awaited<'a> {
    /// A fixed word and a name, which together identify the wait across boots.
    pub fn key(&self) -> (&'static str, Option<Cow<'a, str>>) {
        let named = |kind, name: &'a str| (kind, Some(name.into()));
        match *self {
            Self::Kernel => ("kernel", None),
            Self::UnitFiles => ("unit_files", None),
            Self::Starter(unit) => named("starter", &unit.name),
            Self::Ordering(unit) => named("ordering", &unit.name),
            Self::Unit(unit) | Self::Requirement(unit) => named("unit", &unit.name),
            Self::Launch(unit) => named("launch", &unit.name),
            Self::Restart => ("restart", None),
            Self::Run(_) => ("run", None),
            Self::Continuation => ("continuation", None),
            Self::Call(path) => named("call", path),
            Self::Lookup(server) => named("lookup", server),
            Self::Retries(address) => named("retries", address),
            Self::Runtime | Self::RuntimeReady(_) => ("runtime", None),
            Self::RuntimeSocket(socket, _) => named("runtime_socket", socket),
            Self::SyncLoop => ("sync_loop", None),
            Self::NodeInformer => ("node_informer", None),
            Self::Pod(pod) => named("pod", &pod.name),
            Self::Manifest(file) => named("manifest", file),
            Self::Relist(dir) => named("relist", dir),
            Self::Predecessor(pod) => named("predecessor", pod),
            Self::PodFailure { pod, .. } => named("pod_failure", pod),
            Self::Sandbox(pod) => named("sandbox", pod),
            Self::InitContainer { pod, container } => {
                ("init_container", Some(format!("{pod}/{container}").into()))
            }
            Self::Containers(pod) => named("containers", pod),
            Self::Survival { pod, container } => {
                ("crash_loop", Some(format!("{pod}/{container}").into()))
            }
            Self::PodReady(pod) => named("pod_ready", pod),
            Self::Registration => ("registration", None),
            Self::ApiServer { .. } => ("api_server", None),
            Self::ReadyCheck(check) => ("ready_check", check.map(Into::into)),
            Self::Certificate(_) => ("certificate", None),
            Self::Acceptance(_) => ("acceptance", None),
            Self::RegistrationBackOff => ("registration_back_off", None),
            Self::RegistrationAnswer => ("registration_answer", None),
            Self::NetworkConfig(_) => ("network_config", None),
            Self::NodeCache => ("node_cache", None),
            Self::StatusReport => ("status_report", None),
            Self::Schedulable => ("schedulable", None),
            Self::Taint(key) => named("taint", key),
            Self::Workload(pod) => named("workload", pod),
            Self::Binding(pod) => named("binding", pod),
            Self::Admission(pod) => named("admission", pod),
            Self::Volume { name, .. } => ("volume", name.map(Into::into)),
            Self::Pull(image) => named("pull", image),
            Self::PullQueue { behind } => named("pull_queue", behind),
        }
    }

    /// It only leads to another subject, and explains no time by itself.
    pub fn only_leads_on(&self) -> bool {
        matches!(
            self,
            Self::Ordering(_)
                | Self::Starter(_)
                | Self::Run(_)
                | Self::Runtime
                | Self::Pod(_)
                | Self::Registration
                | Self::Schedulable
                | Self::Workload(_)
        )
    }

    /// Healthy starts have it too, and for longer on a slower machine.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Kernel
                | Self::UnitFiles
                | Self::Manifest(_)
                | Self::Sandbox(_)
                | Self::InitContainer { .. }
                | Self::Containers(_)
                | Self::PodReady(_)
                | Self::ApiServer { .. }
                | Self::ReadyCheck(_)
                | Self::RegistrationBackOff
                | Self::RegistrationAnswer
                | Self::NodeCache
                | Self::StatusReport
                | Self::Continuation
                | Self::Binding(_)
                | Self::Admission(_)
                | Self::Pull(_)
                | Self::PullQueue { .. }
        )
    }
}

impl<'a> Activity<'a> {
    pub fn key(&self) -> (&'static str, Option<Cow<'a, str>>) {
        match *self {
            Self::Loading => ("loading", None),
            Self::SettingUp => ("setting_up", None),
            Self::Dying(_) => ("dying", None),
            Self::StartingManagers => ("starting_managers", None),
            Self::ReadingManifests => ("reading_manifests", None),
            Self::Admitting(pod) => ("admitting", Some(pod.into())),
            Self::Preparing(pod) => ("preparing", Some(pod.into())),
            Self::TakingOver => ("taking_over", None),
            Self::Registering => ("registering", None),
            Self::Reporting => ("reporting", None),
        }
    }
}
