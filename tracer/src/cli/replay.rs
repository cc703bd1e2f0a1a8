//! Commands that read a recording.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::Path,
};

use analysis::Analysis;
use anyhow::{Context, Result, anyhow, ensure};
use events::recording::{self, Trace};

use super::{args::Privacy, console, feed::Feed, stop::Stopper};
use crate::{live::session::Live, output::report, tui};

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

pub fn protect(mut trace: Trace, privacy: &Privacy) -> Result<Trace> {
    if privacy.no_quotes {
        trace.drop_quotes();
    }
    if !privacy.redact {
        return Ok(trace);
    }
    let redacted = crate::redact::redact(&trace)?;
    redacted.caveat.into_iter().for_each(console::say);
    Ok(redacted.trace)
}

pub fn report(path: &Path, privacy: &Privacy) -> Result<()> {
    let trace = protect(load(path)?, privacy)?;
    console::print(|out| report::write(out, &Analysis::each(&trace, None)))
}
