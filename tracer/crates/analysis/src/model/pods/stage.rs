//! How far a pod has got, as its steps and its failures show.

use events::Reason;

use super::Progress;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PodStage {
    Admission,
    Volumes,
    Network,
    Sandbox,
    Image,
    Containers,
}

impl PodStage {
    /// What a pod is at, for all that is known, once it has taken this step.
    pub fn after(step: Progress) -> Self {
        match step {
            Progress::Read => Self::Admission,
            Progress::Admitted | Progress::SandboxAsked => Self::Sandbox,
            Progress::SandboxMade | Progress::Started => Self::Containers,
        }
    }

    pub fn of(reason: Reason) -> Option<Self> {
        use events::Reason::*;
        Some(match reason {
            AdmissionDenied => Self::Admission,
            NetworkNotReady => Self::Network,
            HostPathMissing | UnmountedVolumes | MountFailed => Self::Volumes,
            CreatePodSandboxError | CgroupError => Self::Sandbox,
            ErrImageNeverPull | ImagePullBackOff | ErrImagePull | InvalidImageName
            | ImageInspectError => Self::Image,
            CreateContainerConfigError
            | CreateContainerError
            | RunContainerError
            | CrashLoopBackOff
            | PostStartHookError => Self::Containers,
            _ => return None,
        })
    }
}
