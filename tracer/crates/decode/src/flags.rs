//! The kubelet's command line.

use std::collections::BTreeMap;

use events::FlagFile;

/// Flags whose values are kept. Any other argument may hold a secret, and is dropped.
const KNOWN: &[&str] = &[
    "bootstrap-kubeconfig",
    "cert-dir",
    "cgroup-driver",
    "client-ca-file",
    "cloud-provider",
    "config",
    "config-dir",
    "container-runtime-endpoint",
    "data-dir",
    "feature-gates",
    "file-check-frequency",
    "healthz-bind-address",
    "healthz-port",
    "hostname-override",
    "kubeconfig",
    "kubelet-args-file",
    "log-file",
    "logging-format",
    "node-ip",
    "node-status-update-frequency",
    "pod-manifest-path",
    "port",
    "read-only-port",
    "resolv-conf",
    "root-dir",
    "tls-cert-file",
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
    let mut arguments = arguments.split(|byte| *byte == 0).skip(1).map(events::text_of);
    while let Some(argument) = arguments.next() {
        let flag = match &*argument {
            "--" => break,
            "-h" => "help",
            "-d" => "data-dir",
            short if short == "-v" || short.starts_with("-v=") => &short[1..],
            other => other.strip_prefix("--").unwrap_or_default(),
        };
        let (name, value) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        if name == "help" || name == "version" {
            line.query |= matches!(value, None | Some("true" | "raw"));
        } else if name == "kubelet-arg" {
            // k3s passes each of these on, as NAME=VALUE.
            let passed = value.map(str::to_owned).or_else(|| arguments.next().map(Into::into));
            let passed =
                passed.as_deref().and_then(|passed| passed.trim_start_matches('-').split_once('='));
            line.flags.extend(
                passed
                    .filter(|(name, _)| known.contains(name))
                    .map(|(name, value)| (name.to_owned(), value.to_owned())),
            );
        } else if known.contains(&name.as_str())
            && let Some(value) =
                value.map(str::to_owned).or_else(|| arguments.next().map(Into::into))
        {
            line.flags.insert(name, value);
        }
    }
    line
}

/// The flags and feature gates that a unit file or an environment file names. No value is kept.
pub fn named_in(file: &str, text: &str) -> FlagFile {
    const MAX_NAMES: usize = 256;
    let is_name = |name: &str| {
        (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let mut found = FlagFile { file: file.to_owned(), ..FlagFile::default() };
    for (number, line) in
        (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with(['#', ';']))
    {
        let words: Vec<&str> =
            line.split(|c: char| c.is_whitespace() || "\"'=,".contains(c)).collect();
        let flags =
            words.iter().filter_map(|word| word.strip_prefix("--")).filter(|name| is_name(name));
        found.flags.extend(
            flags
                .take(MAX_NAMES.saturating_sub(found.flags.len()))
                .map(|name| (name.replace('_', "-"), number)),
        );
        let is_gate = |pair: &&[&str]| {
            matches!(pair[1], "true" | "false")
                && pair[0].starts_with(char::is_uppercase)
                && is_name(pair[0])
        };
        let gates = words.windows(2).filter(is_gate);
        found.gates.extend(
            gates
                .take(MAX_NAMES.saturating_sub(found.gates.len()))
                .map(|pair| (pair[0].to_owned(), number)),
        );
    }
    found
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
    fn a_unit_file_gives_names_and_lines_but_no_value() {
        let found = named_in(
            "f",
            "# --old\nARGS=\"--token=secret --feature-gates=A=true,Bee=false\"\nExecStart=k --root_dir /r",
        );
        assert_eq!(
            found.flags,
            [("feature-gates".into(), 2), ("root-dir".into(), 3), ("token".into(), 2)].into()
        );
        assert_eq!(found.gates, [("A".into(), 2), ("Bee".into(), 2)].into());
    }

    #[test]
    fn help_and_version_are_queries() {
        for query in ["--help", "-h", "--version", "--version=raw"] {
            assert!(line(&format!("kubelet {query}")).query, "{query}");
        }
        assert!(!line("kubelet --version=v1.34.3-custom").query);
    }
}
