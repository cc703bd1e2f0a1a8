//! `why`: the short answer, about a file or about this node now.

use std::time::{Duration, Instant};

use analysis::Analysis;
use anyhow::{Context, Result};
use events::recording::{Extent, Trace};

use super::{args::Why, console, replay, stop::Stopper};
use crate::{
    import,
    live::{
        session::{Live, Options, Session},
        source::Choices,
    },
    output::{self, json},
};

/// Long enough for two samples of whatever is stuck.
const LOOK: Duration = Duration::from_secs(4);
/// A source that is still reading the past gets until then.
const LONGEST_LOOK: Duration = Duration::from_secs(30);
const STEP: Duration = Duration::from_millis(100);

fn look(no_quotes: bool) -> Result<Trace> {
    crate::live::session::check_privileges().context("without root, this node's journal, units and runtime cannot be read; use sudo, or name a FILE")?;
    let (mut live, stopper) = (Live::default(), Stopper::new(None)?);
    live.skips_polling = true;
    let choices = Choices { is_brief: true, ..Choices::default() };
    let session = Session::start(
        Options { choices, no_quotes, ..Options::default() },
        Some(&mut live),
        || {},
    )?;
    let (began, mut busy) = (Instant::now(), Instant::now());
    // What one source finds late, another then goes to read.
    while (began.elapsed() < LOOK || (busy.elapsed() < 10 * STEP && began.elapsed() < LONGEST_LOOK))
        && stopper.wait(STEP).is_none()
    {
        if session.is_catching_up() {
            busy = Instant::now();
        }
    }
    session.finish("the look was over").detach()?;
    live.update(|_| {});
    Ok(live.trace)
}

pub fn run(why: &Why) -> Result<()> {
    let selection = why.among.selection();
    let trace = match &why.file {
        Some(file) => replay::load_chosen(file, &selection, Extent::Explanation)?,
        None if selection.boot != 0 => {
            let failed =
                || format!("cannot explain boot {}; see `journalctl --list-boots`", selection.boot);
            import::own_boot(selection.boot).with_context(failed)?.trace
        }
        None => look(why.privacy.no_quotes)?,
    };
    let trace = replay::protect(trace, &why.privacy)?;
    let write = if why.json { json::write_without_events } else { output::why::write };
    console::print(|out| write(out, &Analysis::each(&trace, None)))
}
