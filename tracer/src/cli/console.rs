//! Standard output and error, without the panic of `println!` on a closed pipe.

use std::io::{self, BufWriter, Write};

use analysis::text::printable;
use anyhow::{Result, bail};

use crate::live::session::Session;

pub fn say(message: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(format!("kstrace: {}\n", printable(message)).as_bytes());
}

/// Scripts wait for this line, so what is missing is said after it.
pub fn say_recording(session: &Session) {
    say("recording");
    if let Some(reason) = session.probes_refused() {
        say(&format!(
            "the probes cannot run, so syscalls, renames and exit codes are missing: {reason}"
        ));
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            say(
                "the output was cut short because its pipe was closed; redirect it to a file to get it all",
            );
        }
        Err(error) => bail!("cannot write to standard output ({error}); redirect it elsewhere"),
        Ok(()) => {}
    }
    Ok(())
}
