//! `cargo xtask dist`: what a release is made of.

mod deb;
mod oci;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::Shell;

use crate::{
    build::{self, Arch},
    host,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Build for this architecture; may be repeated
    #[arg(long, value_enum, default_values = ["amd64", "arm64"])]
    arch: Vec<Arch>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let programs = options.arch.iter().map(|arch| Ok((*arch, build::kstrace(shell, *arch)?)));
    let (programs, out) = (programs.collect::<Result<Vec<_>>>()?, host::target_dir().join("dist"));
    package(shell, &programs, &build::kstrace(shell, Arch::Amd64)?, &out)?;
    host::step(&format!("it is all in {}", out.display()));
    Ok(())
}

/// `native` is a kstrace that runs here, to print the unit, the man page and the completions.
pub fn package(
    shell: &Shell,
    programs: &[(Arch, PathBuf)],
    native: &Path,
    out: &Path,
) -> Result<()> {
    shell.remove_path(out)?;
    shell.create_dir(out)?;
    for (arch, program) in programs {
        shell
            .copy_file(program, out.join(format!("kstrace-{VERSION}-linux-{}", arch.machine())))?;
        deb::build(
            shell,
            *arch,
            program,
            native,
            &out.join(format!("kstrace_{VERSION}_{}.deb", arch.name())),
        )?;
    }
    oci::build(shell, programs, &out.join(format!("kstrace-{VERSION}.oci.tar")))?;
    shell.copy_file("deploy/daemonset.yaml", out)?;
    let mut sums = String::new();
    for file in host::files_under(out)? {
        sums += &format!(
            "{}  {}\n",
            host::sha256(&shell.read_binary_file(&file)?),
            file.strip_prefix(out)?.display()
        );
    }
    Ok(shell.write_file(out.join("SHA256SUMS"), sums)?)
}
