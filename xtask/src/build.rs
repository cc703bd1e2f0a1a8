//! Static builds, which run whatever libc a node or a guest has.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::host;

/// Named as Debian and OCI name them.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }

    /// As `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        if self == Self::Amd64 { "x86_64" } else { "aarch64" }
    }
}

pub fn cargo<'a>(shell: &'a Shell, arch: Arch, subcommand: &str) -> Result<Cmd<'a>> {
    ensure!(cfg!(target_arch = "x86_64"), "this task needs an x86_64 machine");
    host::install(shell, &["build-essential"])?;
    let target = format!("{}-unknown-linux-gnu", arch.machine());
    let cargo = cmd!(shell, "cargo {subcommand} --locked --package kstrace --target {target}")
        .env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    if arch == Arch::Amd64 {
        return Ok(cargo);
    }
    host::install(shell, &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    cmd!(shell, "rustup target add {target}").quiet().run()?;
    Ok(cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc"))
}

pub fn kstrace(shell: &Shell, arch: Arch) -> Result<PathBuf> {
    host::step(&format!("building kstrace for {}", arch.name()));
    artifact(cargo(shell, arch, "build")?.arg("--release"), "kstrace")
}

/// Runs a cargo command, and returns the program or the shared library that it built for `target`.
pub fn artifact(cargo: Cmd<'_>, target: &str) -> Result<PathBuf> {
    let mut cargo =
        std::process::Command::from(cargo.arg("--message-format=json-render-diagnostics"));
    let output = cargo.stderr(std::process::Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cargo could not build {target}");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .filter(|message| message["target"]["name"] == target)
        .find_map(|message| {
            let library = message["filenames"][0].as_str().filter(|file| file.ends_with(".so"));
            message["executable"].as_str().or(library).map(PathBuf::from)
        })
        .with_context(|| format!("cargo built no {target}"))
}

/// A test or an example, built as the tests are.
pub fn test_program(shell: &Shell, name: &str) -> Result<PathBuf> {
    artifact(
        cmd!(
            shell,
            "cargo test --locked --workspace --exclude kstrace-fuzz --exclude tracer-ebpf --no-run"
        ),
        name,
    )
}
