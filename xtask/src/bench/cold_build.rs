//! A release build from nothing, beside that of the first release.

use std::{path::Path, time::Instant};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::table::Table;
use crate::host;

const FIRST_RELEASE: &str = "7333a15";

/// The download of the crates is not timed.
fn seconds(shell: &Shell, source: &Path) -> Result<f64> {
    let (_in_source, target) = (shell.push_dir(source), tempfile::tempdir_in(host::target_dir())?);
    cmd!(shell, "cargo fetch --quiet --locked").quiet().run()?;
    let began = Instant::now();
    cmd!(shell, "cargo build --quiet --release --frozen")
        .env("CARGO_TARGET_DIR", target.path())
        .quiet()
        .run()?;
    Ok(began.elapsed().as_secs_f64())
}

pub fn measure(shell: &Shell) -> Result<()> {
    host::step("two cold builds");
    // Outside the checkout, or cargo would take this one's settings too.
    let released = tempfile::tempdir()?;
    let (dir, archive) = (released.path(), released.path().join("source.tar"));
    cmd!(shell, "git archive --output {archive} {FIRST_RELEASE}").quiet().run()?;
    cmd!(shell, "tar xf {archive} -C {dir}").quiet().run()?;
    let (then, now) = (seconds(shell, dir)?, seconds(shell, host::root())?);
    let mut table = Table::default();
    table.target(
        "a cold `cargo build --release`",
        format!("{now:.0} s: {:.2} of the first release's {then:.0} s", now / then),
        "2/3",
        3.0 * now <= 2.0 * then,
    );
    table.finish()
}
