//! The kubelet's command line.

use std::collections::BTreeMap;

/// Flags whose values are kept. Any other argument may hold a secret, and is dropped.
const KNOWN: &[&str] = &[
    "bootstrap-kubeconfig",
    "cert-dir",
    "cgroup-driver",
    "cloud-provider",
    "config",
    "config-dir",
    "container-runtime-endpoint",
    "feature-gates",
    "file-check-frequency",
    "healthz-bind-address",
    "healthz-port",
    "hostname-override",
    "kubeconfig",
    "log-file",
    "logging-format",
    "node-ip",
    "node-status-update-frequency",
    "pod-manifest-path",
    "port",
    "read-only-port",
    "resolv-conf",
    "root-dir",
    "v",
];

#[derive(Debug, Default, PartialEq)]
pub struct CommandLine {
    pub flags: BTreeMap<String, String>,
    /// It asks for help or the version, and so starts no kubelet.
    pub query: bool,
}

/// Parses NUL-separated arguments, program name first, as pflag does.
pub fn parse(arguments: &[u8]) -> CommandLine {
    parse_known(arguments, KNOWN)
}

pub fn parse_known(arguments: &[u8], known: &[&str]) -> CommandLine {
    let mut line = CommandLine::default();
    let mut arguments = arguments.split(|byte| *byte == 0).skip(1).map(crate::event::text_of);
    while let Some(argument) = arguments.next() {
        let flag = match &*argument {
            "--" => break,
            "-h" => "help",
            short if short == "-v" || short.starts_with("-v=") => &short[1..],
            other => other.strip_prefix("--").unwrap_or_default(),
        };
        let (name, value) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        if name == "help" || name == "version" {
            line.query |= matches!(value, None | Some("true" | "raw"));
        } else if known.contains(&name.as_str())
            && let Some(value) =
                value.map(str::to_owned).or_else(|| arguments.next().map(Into::into))
        {
            line.flags.insert(name, value);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str) -> CommandLine {
        parse(text.replace(' ', "\0").as_bytes())
    }

    #[test]
    fn both_spellings_are_read_and_the_last_repeat_wins() {
        let flags = line("kubelet --config /a --root_dir=/r --config=/b -v 2 -- --port=1").flags;
        let expected = [("config", "/b"), ("root-dir", "/r"), ("v", "2")];
        assert_eq!(flags, expected.map(|(name, value)| (name.into(), value.into())).into());
    }

    #[test]
    fn unknown_flags_and_their_values_are_dropped() {
        assert_eq!(
            line("kubelet --token secret --manifest-url-header=a:secret join"),
            CommandLine::default()
        );
    }

    #[test]
    fn help_and_version_are_queries() {
        for query in ["--help", "-h", "--version", "--version=raw"] {
            assert!(line(&format!("kubelet {query}")).query, "{query}");
        }
        assert!(!line("kubelet --version=v1.34.3-custom").query);
    }
}
