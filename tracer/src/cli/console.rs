//! Standard output and error, without the panic of `println!` on a closed pipe.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};

use crate::text::printable;

pub fn say(message: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(format!("kstrace: {}\n", printable(message)).as_bytes());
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
