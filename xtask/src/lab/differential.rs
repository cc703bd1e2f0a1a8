//! `cargo xtask differential`: `lint` against a real kubelet, on files with random slips in them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{mutations, scenario::Scenario};
use crate::{
    build::{self, Arch},
    host,
};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1940)]
    manifests: usize,
    /// Each costs a start of the kubelet
    #[arg(long, default_value_t = 60)]
    configs: usize,
    /// Repeat the files of an earlier run [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Test this static kstrace instead of building one
    #[arg(long, value_name = "FILE")]
    kstrace: Option<PathBuf>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (mut random, dir) =
        (fastrand::Rng::with_seed(seed), host::target_dir().join("lab/mutations"));
    shell.remove_path(&dir)?;
    let mut names = Vec::new();
    for number in 0..options.manifests + options.configs {
        let (kind, text) = if number < options.manifests {
            ("pods", mutations::manifest(&mut random))
        } else {
            ("configs", mutations::config(&mut random))
        };
        names.push(format!("{kind}/{number}.yaml"));
        shell.write_file(dir.join(&names[number]), text)?;
    }
    let (kstrace, archive) = (
        options.kstrace.clone().map_or_else(|| build::kstrace(shell, Arch::Amd64), Ok)?,
        dir.with_extension("tar"),
    );
    cmd!(shell, "tar cf {archive} -C {dir} .").quiet().run()?;
    let scenario = Scenario::load(&host::root().join("xtask/lab/differential.sh"))?;
    let version = &scenario.versions[0];
    let refusals = shell.read_file(
        super::play(shell, &scenario, version, None, vec![kstrace.clone(), archive])?
            .join("refused"),
    )?;

    let (mut missed, mut wronged) = (0, 0);
    for name in &names {
        let file = dir.join(name);
        let found: Value = cmd!(shell, "{kstrace} lint --json --kubelet-version {version} {file}")
            .quiet()
            .ignore_status()
            .read()?
            .parse()?;
        let passes = found["pods"][0].is_object() || found["configs"][0].is_object();
        match refusals.lines().find(|line| line.starts_with(name)) {
            Some(said) if passes => {
                missed += 1;
                println!("passed, and the kubelet refuses it: {said:.400}");
            }
            None if !passes => {
                wronged += 1;
                println!("refused, and the kubelet takes it: {}", found["findings"][0]["summary"]);
            }
            _ => {}
        }
    }
    println!(
        "seed {seed}: the kubelet refused {} of {}; lint passed {missed} of those, and refused {wronged} of the rest",
        refusals.lines().count(),
        names.len()
    );
    ensure!(wronged == 0 && 100 * missed < names.len(), "the files are in {}", dir.display());
    Ok(())
}
