//! Files, by the time that their calls took or by how often they failed.

use analysis::text::{count, duration, outcome};
use ratatui::style::Style;

use super::{Canvas, Lines};
use crate::tui::{theme, widgets};

pub fn draw(mut canvas: Canvas<'_, '_>) -> Lines {
    let (files, width) = (canvas.snapshot.files(canvas.state.files_by_failures), canvas.width);
    let (selected, visible) = canvas.visible(canvas.height.saturating_sub(2));
    let title =
        if canvas.state.files_by_failures { "Files by failures" } else { "Files by time spent" };
    let row = |time: &str, calls: &str, failed: &str, path: &str| {
        format!("{time:>9} {calls:>7} {failed:>7}  {path}")
    };
    let mut lines = vec![
        widgets::heading(title, width),
        widgets::line(&row("time", "calls", "failed", "path"), width, theme::DIM),
    ];
    lines.extend(visible.map(|index| {
        let file = files[index];
        let why = if file.failures > 0 {
            format!(": {}", outcome(file.last_failure))
        } else {
            String::new()
        };
        let text = row(
            &duration(file.time_ns),
            &count(file.calls),
            &count(file.failures),
            &format!("{}{why}", file.path),
        );
        widgets::line(&text, width, if index == selected { theme::SELECTED } else { Style::new() })
    }));
    lines
}
