//! The man page and the shells' completions, both made from the commands' definition.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::args::Cli;

pub fn completions(out: &mut dyn Write, shell: clap_complete::Shell) -> io::Result<()> {
    // The generator panics on a failed write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kstrace", &mut script);
    out.write_all(&script)
}

/// One page holds every command, each as a subsection.
pub fn page(out: &mut dyn Write) -> io::Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    subcommands(out, &command)?;
    man.render_extra_section(out)?;
    man.render_version_section(out)
}

fn subcommands(out: &mut dyn Write, parent: &Command) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        if command.has_subcommands() {
            subcommands(out, command)?;
            continue;
        }
        writeln!(out, ".SS {}", command.get_bin_name().unwrap_or(command.get_name()))?;
        let (man, mut sections) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        for line in String::from_utf8_lossy(&sections).lines() {
            writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    Ok(())
}
