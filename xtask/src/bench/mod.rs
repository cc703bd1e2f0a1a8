//! `cargo xtask bench`: kstrace beside its peers, on this machine's kernel, in one run.

mod empty;
mod fleet;
mod full;
mod load;
mod logs;
mod node;
mod peers;
mod placement;
mod reading;
mod recording;
mod table;
mod tracer;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use xshell::{Shell, cmd};

use self::table::Table;
use crate::{
    build::{self, Arch},
    host,
};

#[derive(clap::Args)]
pub struct Options {
    /// Measure only this; may be repeated
    #[arg(long, value_enum)]
    only: Vec<Part>,
    #[command(subcommand)]
    stage: Option<Stage>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Opens,
    Execs,
    Node,
    Placement,
    Recordings,
    Full,
    Pods,
    Logs,
    Fleet,
}

/// The benchmark runs itself again, for its namespaces and as the process to trace.
#[derive(clap::Subcommand)]
enum Stage {
    #[command(hide = true)]
    Isolated { kstrace: PathBuf, stand_in: PathBuf },
    #[command(hide = true)]
    Node { kstrace: PathBuf, stand_in: PathBuf },
    #[command(hide = true)]
    Load,
}

/// What every measure needs.
pub struct Bench {
    kstrace: PathBuf,
    dir: tempfile::TempDir,
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

pub fn run(shell: &Shell, options: Options) -> Result<()> {
    match options.stage {
        Some(Stage::Load) => load::serve(),
        Some(Stage::Node { kstrace, stand_in }) => node::within(shell, &kstrace, &stand_in),
        Some(Stage::Isolated { kstrace, stand_in }) => {
            measure(shell, kstrace, &stand_in, &options.only)
        }
        None => {
            host::install(
                shell,
                &["libbpf-tools", "bpftrace", "strace", "iproute2", "systemd", "time"],
            )?;
            if options.only.is_empty() || options.only.contains(&Part::Fleet) {
                // The measures run with no network.
                fleet::programs(shell)?;
            }
            let (kstrace, stand_in) =
                (build::kstrace(shell, Arch::Amd64)?, build::test_program(shell, "stand_in")?);
            let again = host::isolated(shell)
                .arg(std::env::current_exe()?)
                .args(std::env::args_os().skip(1));
            Ok(again.arg("isolated").arg(kstrace).arg(stand_in).quiet().run()?)
        }
    }
}

fn measure(shell: &Shell, kstrace: PathBuf, stand_in: &Path, only: &[Part]) -> Result<()> {
    // The peers need tracefs, and do not mount it themselves.
    if !shell.path_exists("/sys/kernel/tracing/events") {
        cmd!(shell, "mount -t tracefs tracefs /sys/kernel/tracing").quiet().run()?;
    }
    let bench = &Bench { kstrace, dir: tempfile::tempdir_in(host::target_dir())? };
    let mut table = Table::default();
    for part in if only.is_empty() { Part::value_variants() } else { only } {
        match part {
            Part::Opens => peers::compare(bench, &mut table),
            Part::Execs => peers::execs(bench, &mut table),
            Part::Node => node::measure(shell, bench, stand_in, &mut table),
            Part::Placement => placement::measure(bench, &mut table),
            Part::Recordings => recording::measure(bench, &mut table)
                .and_then(|files| reading::measure(bench, &files, &mut table)),
            Part::Full => full::measure(shell, bench, &mut table),
            Part::Pods => reading::many_pods(bench, &mut table),
            Part::Fleet => fleet::measure(shell, bench, &mut table),
            Part::Logs => logs::measure(bench, &mut table),
        }?;
    }
    table.finish()
}
