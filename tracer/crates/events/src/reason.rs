//! The words that a log line's `reason` can be.

macro_rules! reasons {
    ($($variant:ident = $word:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($variant,)*
        }

        impl Reason {
            /// As files spell it.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// A later version's word is `Other`.
            pub fn of(word: &str) -> Self {
                match word {
                    $($word => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

reasons! {
    // Of a pod.
    HostPathMissing = "HostPathMissing",
    UnmountedVolumes = "UnmountedVolumes",
    MountFailed = "MountFailed",
    NetworkNotReady = "NetworkNotReady",
    CreatePodSandboxError = "CreatePodSandboxError",
    ErrImageNeverPull = "ErrImageNeverPull",
    ImagePullBackOff = "ImagePullBackOff",
    ErrImagePull = "ErrImagePull",
    InvalidImageName = "InvalidImageName",
    ImageInspectError = "ImageInspectError",
    CreateContainerConfigError = "CreateContainerConfigError",
    CreateContainerError = "CreateContainerError",
    RunContainerError = "RunContainerError",
    CrashLoopBackOff = "CrashLoopBackOff",
    PostStartHookError = "PostStartHookError",
    CgroupError = "CgroupError",
    AdmissionDenied = "AdmissionDenied",
    // Of a request to the API server.
    Forbidden = "forbidden",
    Unauthorized = "unauthorized",
    Refused = "refused",
    CertificateTime = "certificate_time",
    Certificate = "certificate",
    Invalid = "invalid",
    NoRoute = "no_route",
    Dns = "dns",
    Timeout = "timeout",
    // Of the sync loop.
    RuntimeDown = "runtime_down",
    RuntimeUnchecked = "runtime_unchecked",
    Pleg = "pleg",
    // Of a manifest.
    ApiReference = "api_reference",
    Unparsable = "unparsable",
    TooLarge = "too_large",
    // Of the Node's address.
    NodeIpAbsent = "node_ip_absent",
    NoAddress = "no_address",
    // Of an exit.
    UnknownFlag = "unknown_flag",
    BadFlag = "bad_flag",
    FeatureGate = "feature_gate",
    Swap = "swap",
    Checkpoint = "checkpoint",
    PortInUse = "port_in_use",
    Inotify = "inotify",
    Runtime = "runtime",
    CgroupDriver = "cgroup_driver",
    CgroupV1 = "cgroup_v1",
    KernelFlag = "kernel_flag",
    MissingFile = "missing_file",
    Config = "config",
    Panic = "panic",
    Other = "other",
}
