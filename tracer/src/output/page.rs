//! Lines of text for a terminal. Whatever could steer one is spelt out.

use std::io::{self, Write};

use analysis::text::{printable, wrap};

const WIDTH: usize = 100;

pub struct Page<'w>(pub &'w mut dyn Write);

impl Page<'_> {
    pub fn line(&mut self, indent: usize, text: &str) -> io::Result<()> {
        writeln!(self.0, "{:indent$}{}", "", printable(text))
    }

    pub fn paragraph(&mut self, indent: usize, text: &str) -> io::Result<()> {
        wrap(text, WIDTH - indent, false).iter().try_for_each(|line| self.line(indent, line))
    }

    pub fn heading(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.0, "\n{text}")
    }

    pub fn table(&mut self, indent: usize, rows: &[(impl AsRef<str>, String)]) -> io::Result<()> {
        rows.iter().try_for_each(|(name, value)| {
            self.line(indent, &format!("{:<14}{value}", name.as_ref()))
        })
    }

    pub fn abridged<T>(
        &mut self,
        ends: usize,
        items: &[T],
        mut each: impl FnMut(&mut Self, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        let hidden = ends..items.len().saturating_sub(ends);
        for (index, item) in items.iter().enumerate() {
            if hidden.len() < 2 || !hidden.contains(&index) {
                each(self, item)?;
            } else if index == hidden.start {
                self.line(6, &format!("... {} more", hidden.len()))?;
            }
        }
        Ok(())
    }
}
