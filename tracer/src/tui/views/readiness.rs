//! Each endpoint and its checks over time, with the selected endpoint's latencies.

use analysis::{
    model::Endpoint,
    text::{count, duration},
};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{Canvas, Lines, filled};
use crate::{
    output::{summary, waterfall::Tone},
    tui::{theme, widgets},
};

const BUCKETS: usize = 5;
const DETAIL_LINES: usize = 2;

pub fn draw(mut canvas: Canvas<'_, '_>) -> Lines {
    let (snapshot, width, chart) = (canvas.snapshot, canvas.width, canvas.chart());
    let height = canvas.height.saturating_sub(2 + DETAIL_LINES + BUCKETS);
    let (selected, visible) = canvas.visible(height);
    let Some((probe, row)) = snapshot.readiness.get(selected) else {
        return canvas.note("No endpoint is polled.");
    };
    let mut lines = vec![chart.axis("Readiness")];
    lines.extend(visible.map(|index| chart.row(&snapshot.readiness[index].1, index == selected)));
    lines.extend(filled(widgets::paragraph(&row.detail, 0, width, Style::new()), DETAIL_LINES));
    let probe = &snapshot.analysis.timeline.endpoints[*probe];
    let latency = summary::latency(probe).unwrap_or_else(|| "no HTTP answer".to_owned());
    lines.push(widgets::heading(&format!("Latency of {}: {latency}", probe.target.name), width));
    lines.extend(histogram(probe, width));
    lines
}

/// Buckets of equal ratio, since latencies span orders of magnitude.
fn histogram(probe: &Endpoint<'_>, width: usize) -> Lines {
    let Some(latencies) = probe.latency_us.as_ref().filter(|latencies| !latencies.is_empty())
    else {
        return Vec::new();
    };
    let (least, most) = (latencies.min().max(1) as f64, latencies.max().max(1) as f64);
    let bound =
        |bucket: usize| (least * (most / least).powf(bucket as f64 / BUCKETS as f64)).ceil() as u64;
    let up_to =
        |bucket: usize| if bucket == 0 { 0 } else { latencies.count_between(0, bound(bucket)) };
    let (glyph, style) = theme::tone(Tone::Working);
    let line = |bucket: usize| {
        let samples = up_to(bucket).saturating_sub(up_to(bucket - 1));
        let cells = (samples * width.saturating_sub(24) as u64).div_ceil(latencies.len());
        let label =
            format!("<= {:>8} {:>7} ", duration(bound(bucket) as i64 * 1000), count(samples));
        Line::from_iter([
            Span::raw(label),
            Span::styled(glyph.to_string().repeat(cells as usize), style),
        ])
    };
    (1..=BUCKETS).map(line).collect()
}
