//! Commands that read a recording.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::Path,
};

use analysis::Analysis;
use anyhow::{Context, Result, anyhow, ensure};
use events::recording::{self, Trace};

use super::{console, feed::Feed, stop::Stopper};
use crate::{
    live::session::Live,
    output::{json, report, why},
    tui,
};

pub fn load(path: &Path) -> Result<Trace> {
    let name = path.display();
    ensure!(!path.is_dir(), "cannot read {name}: it is a directory; name a recording in it");
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("cannot read {name}: it does not exist; check the path"),
        io::ErrorKind::PermissionDenied => anyhow!("cannot read {name}: permission denied; recordings are private to their owner, so use sudo"),
        _ => anyhow!("cannot read {name}: {error}"),
    })?;
    recording::read(file).map_err(|error| anyhow!("cannot read {name}: {error}"))
}

pub fn view(path: &Path) -> Result<()> {
    let mut live = Live::default();
    live.trace = load(path)?;
    ensure!(io::stdout().is_terminal(), "view needs a terminal; for text, use `kstrace report`");
    tui::run(&mut Feed { live: &mut live, session: None, stopper: &Stopper::new(None)? })
        .context("cannot use the terminal")
}

pub fn report(path: &Path) -> Result<()> {
    let trace = load(path)?;
    console::print(|out| report::write(out, &Analysis::each(&trace, None)))
}

pub fn why(path: &Path, as_json: bool) -> Result<()> {
    let trace = load(path)?;
    let write = if as_json { json::write_without_events } else { why::write };
    console::print(|out| write(out, &Analysis::each(&trace, None)))
}
