//! `explain`.

use analysis::rules::RULES;
use anyhow::{Result, bail};

use super::console;

pub fn run(id: Option<&str>) -> Result<()> {
    let Some(id) = id else {
        return console::print(|out| {
            RULES.iter().try_for_each(|rule| writeln!(out, "{}", rule.id))
        });
    };
    // A part of an id is nearer to it than a short id is to anything.
    match RULES.iter().min_by_key(|rule| (!rule.id.contains(id), strsim::levenshtein(rule.id, id)))
    {
        Some(rule) if rule.id == id => console::print(|out| out.write_all(rule.page.as_bytes())),
        nearest => bail!(
            "no finding is called {id}; the nearest is {}, and `kstrace explain` lists them all",
            nearest.map_or("", |rule| rule.id)
        ),
    }
}
