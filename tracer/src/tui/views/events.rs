//! The event stream.

use analysis::text::plural;
use ratatui::style::Style;

use super::{Canvas, Lines};
use crate::{
    output::describe,
    tui::{event_rows, theme, widgets},
};

pub fn draw(mut canvas: Canvas<'_, '_>) -> Lines {
    let (rows, width) = (&canvas.snapshot.events, canvas.width);
    let (origin_ns, height) =
        (canvas.snapshot.analysis.timeline.origin_ns(), canvas.height.saturating_sub(1));
    let selected = rows.selected(canvas.state);
    let cursor = canvas.state.cursor();
    // After a jump, what surrounds the event matters as much as the event.
    if cursor.selected.abs_diff(selected) > height {
        cursor.top = selected.saturating_sub(height / 3);
    }
    cursor.selected = selected;
    let (_, visible) = canvas.visible(height);

    let state = &canvas.state;
    let notes = [
        Some(format!("row {} of {}", (selected + 1).min(rows.len()), rows.len())),
        (!state.evidence.is_empty())
            .then(|| format!("{} marked * as evidence", state.evidence.len())),
        (!state.filter.is_empty()).then(|| format!("filter \"{}\"", state.filter)),
        state.follow.then(|| "following".to_owned()),
    ];
    let title = format!("Events: {}", notes.into_iter().flatten().collect::<Vec<_>>().join(", "));
    let mut lines = vec![widgets::heading(&title, width)];
    for (row, (event, polls)) in visible.filter_map(|row| Some((row, rows.get(row)?))) {
        let is_evidence = state.evidence.binary_search(&event_rows::key(event)).is_ok();
        let (text, style) = match (polls, is_evidence) {
            (0, true) => (format!("*{}", describe::timed(event, origin_ns)), theme::HEADING),
            (0, false) => (format!(" {}", describe::timed(event, origin_ns)), Style::new()),
            _ => (format!("{:13}({} folded)", "", plural(polls as usize, "poll")), theme::DIM),
        };
        lines.push(widgets::line(
            &text,
            width,
            if row == selected { style.patch(theme::SELECTED) } else { style },
        ));
    }
    lines
}
