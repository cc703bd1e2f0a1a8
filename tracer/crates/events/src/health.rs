//! Health endpoints and their answers.

use super::{Nanos, vocabulary};

vocabulary! {
    /// An endpoint that is polled from now on. Its URL identifies it.
    pub struct EndpointTarget {
        pub name: String,
        pub url: String,
        pub role: EndpointRole,
    }

    #[derive(Copy)]
    #[serde(rename_all = "snake_case")]
    pub enum EndpointRole {
        Kubelet,
        /// The server in the kubelet's kubeconfig.
        ApiServer,
        /// A static pod's own probe.
        Pod,
        /// From `--probe`.
        Custom,
    }

    /// An answer that differs from the one before.
    pub struct EndpointState {
        pub url: String,
        pub answer: Answer,
        pub status: Option<u16>,
        /// Why there was no HTTP answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub detail: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub checks: Vec<Check>,
        /// When the request that got this answer was sent.
        #[serde(default)]
        pub sent_ns: Option<Nanos>,
        /// The change came after this: the request before this one, or a listen while the port was closed.
        pub previous_ns: Option<Nanos>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Answer {
        Ok,
        /// A 5xx status.
        Failing,
        /// 401: listening, readiness unknown.
        Unauthorized,
        /// 403: listening, readiness unknown.
        Forbidden,
        /// Any other status.
        Unexpected,
        Refused,
        TlsError,
        Timeout,
        /// No route, or the name did not resolve.
        Unreachable,
        /// The connection was cut, or did not speak HTTP.
        Broken,
    }

    pub struct Check {
        pub name: String,
        pub ok: bool,
    }

    /// How long each HTTP answer since the last such event took.
    pub struct EndpointLatency {
        pub url: String,
        pub samples_us: Vec<u32>,
    }
}

impl Answer {
    pub fn of_status(status: u16) -> Self {
        match status {
            200..=299 => Self::Ok,
            401 => Self::Unauthorized,
            403 => Self::Forbidden,
            500..=599 => Self::Failing,
            _ => Self::Unexpected,
        }
    }
}
