//! `cargo xtask bench`: kstrace beside its peers, on this machine's kernel, in one run.

mod load;
mod peers;
mod reading;
mod recording;
mod table;
mod tracer;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use self::table::Table;
use crate::{
    build::{self, Arch},
    host,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    stage: Option<Stage>,
}

/// The benchmark runs itself again, for its namespaces and as the process to trace.
#[derive(clap::Subcommand)]
enum Stage {
    #[command(hide = true)]
    Isolated { kstrace: PathBuf },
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
        Some(Stage::Isolated { kstrace }) => measure(shell, kstrace),
        None => {
            host::install(shell, &["libbpf-tools", "bpftrace", "strace", "iproute2"])?;
            let kstrace = build::kstrace(shell, Arch::Amd64)?;
            Ok(host::isolated(shell)
                .arg(std::env::current_exe()?)
                .args(["bench", "isolated"])
                .arg(kstrace)
                .quiet()
                .run()?)
        }
    }
}

fn measure(shell: &Shell, kstrace: PathBuf) -> Result<()> {
    // The peers need tracefs, and do not mount it themselves.
    if !shell.path_exists("/sys/kernel/tracing/events") {
        cmd!(shell, "mount -t tracefs tracefs /sys/kernel/tracing").quiet().run()?;
    }
    let bench = Bench { kstrace, dir: tempfile::tempdir_in(host::target_dir())? };
    let mut table = Table::default();
    peers::compare(&bench, &mut table)?;
    let recordings = recording::measure(&bench, &mut table)?;
    reading::measure(&bench, &recordings, &mut table)?;
    let failed = table.print();
    ensure!(failed == 0, "{failed} of the targets were missed");
    Ok(())
}
