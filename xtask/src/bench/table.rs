//! The results, as Markdown.

use std::fmt;

use anyhow::{Result, ensure};

/// Repeats of one measurement.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() / 2).copied().unwrap_or(f64::NAN)
    }

    pub fn max(&self) -> f64 {
        self.0.iter().copied().fold(f64::NAN, f64::max)
    }
}

impl fmt::Display for Samples {
    /// The median, and the range.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (digits, least) =
            (out.precision().unwrap_or(0), self.0.iter().copied().fold(f64::NAN, f64::min));
        write!(out, "{:.digits$} ({least:.digits$} to {:.digits$})", self.median(), self.max())
    }
}

#[derive(Default)]
pub struct Table {
    pub peers: Vec<String>,
    rows: Vec<String>,
    failed: usize,
}

impl Table {
    pub fn target(&mut self, measure: &str, found: String, target: &str, holds: bool) {
        self.failed += usize::from(!holds);
        self.add(format!(
            "| {measure} | {found} | {target} | {} |",
            if holds { "yes" } else { "NO" }
        ));
    }

    pub fn note(&mut self, measure: &str, found: String) {
        self.add(format!("| {measure} | {found} | | |"));
    }

    fn add(&mut self, row: String) {
        eprintln!("    {row}");
        self.rows.push(row);
    }

    /// Prints it, and fails if a target was missed.
    pub fn finish(self) -> Result<()> {
        if !self.rows.is_empty() {
            println!(
                "\n{}\n\n| measure | kstrace | target | holds |\n|---|---|---|---|\n{}",
                self.peers.join("\n"),
                self.rows.join("\n")
            );
        }
        ensure!(self.failed == 0, "{} of the targets were missed", self.failed);
        Ok(())
    }
}
