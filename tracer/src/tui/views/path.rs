//! The critical path, segment by segment.

use ratatui::style::Style;

use super::{Canvas, Lines, filled};
use crate::tui::widgets;

const DETAIL_LINES: usize = 2;

pub fn draw(mut canvas: Canvas<'_, '_>) -> Lines {
    let (rows, chart) = (&canvas.snapshot.path, canvas.chart().with_long_labels());
    let (selected, visible) = canvas.visible(canvas.height.saturating_sub(2 + DETAIL_LINES));
    let Some(row) = rows.get(selected) else {
        return canvas.note("No start was seen, so there is no critical path.");
    };
    let mut lines = vec![chart.axis("Critical path")];
    lines.extend(visible.map(|index| chart.row(&rows[index], index == selected)));
    lines.push(widgets::legend());
    lines.extend(filled(
        widgets::paragraph(&row.detail, 0, canvas.width, Style::new()),
        DETAIL_LINES,
    ));
    lines
}
