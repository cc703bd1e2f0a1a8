//! The commands and their flags. Scripts rely on these names.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{
    event::{ProbeRole, ProbeTarget},
    source::{http, kernel},
    timeline::Milestone,
};

/// Tells why a Kubernetes node was slow to start, or never did.
#[derive(Parser)]
#[command(
    name = "kstrace",
    version,
    after_help = "Start with `sudo kstrace attach`, and then start the kubelet."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the kubelet live, and print the report on leaving
    Attach {
        /// Keep a recording too; a name that ends in .json gets the timeline JSON instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        capture: Capture,
    },
    /// Record the kubelet without a UI
    Record {
        /// Where to write the recording
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        capture: Capture,
    },
    /// Explore a recording in the TUI
    View {
        /// A recording, or a timeline JSON
        file: PathBuf,
    },
    /// Print the verdict, findings and timeline of a recording
    Report {
        /// A recording, or a timeline JSON
        file: PathBuf,
    },
    /// Convert a recording
    Export(Export),
    /// Check manifests, manifest directories and kubelet configs as the kubelet would read them
    Lint {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Print the pods, configs and findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the page about a finding, or list them all
    Explain { id: Option<String> },
    /// Check whether this node can be traced
    Doctor(Targets),
    /// Print the JSON Schema of the timeline JSON
    Schema,
}

#[derive(Args)]
pub struct Targets {
    /// Trace this process, whatever it is
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
    /// Trace processes with this name [default: kubelet]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    comm: Option<String>,
}

impl From<Targets> for kernel::Targets {
    fn from(Targets { pid, comm }: Targets) -> Self {
        Self { pid, comm }
    }
}

#[derive(Args)]
pub struct Capture {
    #[command(flatten)]
    pub targets: Targets,
    /// Watch this directory instead of the kubelet's static pod path
    #[arg(long, value_name = "DIR")]
    pub manifest_dir: Option<PathBuf>,
    /// Also time this health endpoint; may be repeated
    #[arg(long = "probe", value_name = "NAME=URL", value_parser = probe)]
    pub probes: Vec<ProbeTarget>,
    /// Read the kubelet's log from this file, when it is not the journal or its own standard error
    #[arg(long, value_name = "FILE")]
    pub kubelet_log: Option<PathBuf>,
    /// Send nothing with the kubelet's credentials, and do not watch the Node
    #[arg(long)]
    pub no_api: bool,
    /// Stop at this milestone of a run, such as node_ready, or at pod/NAME's start; exit 1 if it never comes
    #[arg(long, value_name = "MILESTONE")]
    pub until: Option<Milestone>,
    /// Give up on --until after this long
    #[arg(long, value_name = "D", value_parser = duration, requires = "until")]
    pub timeout: Option<Duration>,
    /// Stop after this long, such as 30s or 2m
    #[arg(long, value_name = "D", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Stop when the recording reaches this size, such as 500K or 1G
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "256M")]
    pub max_size: u64,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
    /// Run this once recording has begun, stop when it ends, and exit with its status
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Export {
    /// A recording, or a timeline JSON
    pub file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Json)]
    pub format: Format,
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
}

fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);
    let parsed = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
    parsed.ok_or_else(|| "write a duration like 500ms, 30s or 2m".to_owned())
}

/// K, M and G are powers of 1024, as are KiB and Ki; KB, MB and GB are powers of 1000.
fn size(text: &str) -> Result<u64, String> {
    const SMALLEST: f64 = 4096.0;
    let lower = text.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["k", "m", "g"]
        .iter()
        .position(|prefix| unit.starts_with(prefix))
        .map(|index| index as i32 + 1);
    let scale = match (power, unit.get(power.map_or(0, |_| 1)..)) {
        (None, Some("" | "b")) => Some(1.0),
        (Some(power), Some("" | "i" | "ib")) => Some(1024_f64.powi(power)),
        (Some(power), Some("b")) => Some(1000_f64.powi(power)),
        _ => None,
    };
    match number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale) {
        Some(bytes) if bytes >= SMALLEST => Ok(bytes as u64),
        Some(_) => Err("a recording needs at least 4K".to_owned()),
        None => Err("write a size like 500K, 64M or 1G".to_owned()),
    }
}

fn probe(text: &str) -> Result<ProbeTarget, String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains("://"));
    let (name, url) =
        parts.ok_or("write it as NAME=URL, such as etcd=http://127.0.0.1:2381/readyz")?;
    http::parse_url(url)?;
    Ok(ProbeTarget { name: name.to_owned(), url: url.to_owned(), role: ProbeRole::Custom })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [
            ("8192", 8192),
            ("64K", 65_536),
            ("1.5MiB", 1_572_864),
            ("2 MB", 2_000_000),
            ("1Gi", 1 << 30),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for refused in ["", "big", "1X", "-5M", "100", "1é"] {
            assert!(size(refused).is_err(), "{refused}");
        }
    }

    #[test]
    fn a_probe_needs_a_name_and_a_plain_url() {
        assert_eq!(probe("a=http://[::1]:1/x?y=z").unwrap().url, "http://[::1]:1/x?y=z");
        for refused in [
            "http://h/?a=b",
            "=http://h",
            "a=h:80",
            "a=ftp://h",
            "a=http://u:p@h",
            "a=http://h:99999",
        ] {
            assert!(probe(refused).is_err(), "{refused}");
        }
    }
}
