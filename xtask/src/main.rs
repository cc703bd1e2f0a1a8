//! Development tasks: `cargo xtask --help`.

mod bench;
mod build;
mod checks;
mod dist;
mod host;
mod lab;
#[cfg(test)]
mod layers;
mod picture;
mod probes;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Trace a real kubelet that hits the manifest race, and show the result
    Demo,
    /// Run every check: format, lints, tests, the probes, and one real kubelet
    Test,
    /// Run scenarios on a real kubelet in QEMU, and check what kstrace finds
    Lab(lab::Options),
    /// Run the probe tests on Debian's kernels, in QEMU
    Kernels(lab::kernels::Options),
    /// Build the static programs, packages and OCI image into target/dist
    Dist(dist::Options),
    /// Measure kstrace beside opensnoop, bpftrace and strace
    Bench(bench::Options),
    /// Mutate manifests and configs, and compare `kstrace lint` with a real kubelet
    Differential(lab::differential::Options),
    /// Rebuild the checked-in probe object
    Probes,
    /// Redraw the README's picture of the TUI
    Picture,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = host::shell()?;
    match task {
        Task::Demo => lab::demo(&shell),
        Task::Test => checks::run(&shell),
        Task::Lab(options) => lab::run(&shell, &options),
        Task::Bench(options) => bench::run(&shell, options),
        Task::Differential(options) => lab::differential::run(&shell, &options),
        Task::Picture => picture::draw(&shell),
        Task::Kernels(options) => lab::kernels::run(&shell, &options),
        Task::Dist(options) => dist::run(&shell, &options),
        Task::Probes => probes::rebuild(&shell),
    }
}
