//! A waterfall that zooms with radio buttons and pans with its scroll bar.

use analysis::text::printable;
use events::{MILLISECOND, Nanos};
use maud::{Markup, html};

use crate::output::waterfall::{Row, Span, Tone};

const ZOOMS: [i64; 5] = [1, 2, 4, 16, 64];
/// At most this many ticks share the visible width.
const TICKS: i64 = 10;

/// Each zoom widens the lanes, and shows an axis of its own.
pub fn zoom_rules() -> String {
    let rule = |zoom| {
        format!(
            ".x{zoom}:checked ~ .scroll {{ --zoom: {zoom}; }}\n.x{zoom}:checked ~ .scroll .axis{zoom} {{ display: block; }}\n"
        )
    };
    ZOOMS.map(rule).concat()
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `least_ns`.
fn round_step(least_ns: Nanos) -> Nanos {
    let powers = std::iter::successors(Some(MILLISECOND), |power: &Nanos| power.checked_mul(10));
    let mut steps = powers.flat_map(|power| [1, 2, 5].map(|times| power.saturating_mul(times)));
    steps.find(|step_ns| *step_ns >= least_ns).unwrap_or(Nanos::MAX)
}

pub fn draw(
    name: &str,
    rows: &[Row<'_>],
    (from_ns, to_ns): (Nanos, Nanos),
    origin_ns: Nanos,
) -> Markup {
    let percent = |at_ns: Nanos| {
        (at_ns.clamp(from_ns, to_ns) - from_ns) as f64 * 100.0 / (to_ns - from_ns) as f64
    };
    let place = |span: &Span| {
        format!(
            "left:{:.4}%;width:{:.4}%",
            percent(span.start_ns),
            percent(span.end_ns) - percent(span.start_ns)
        )
    };
    let ticks = |zoom: i64| {
        let step_ns = round_step((to_ns - from_ns) / (TICKS * zoom));
        let steps = (from_ns - origin_ns) / step_ns..=(to_ns - origin_ns) / step_ns;
        steps
            .map(move |step| step * step_ns)
            .filter(|tick_ns| (from_ns..to_ns).contains(&(origin_ns + tick_ns)))
    };
    let is_drawn =
        |tone: &Tone| rows.iter().flat_map(|row| &row.spans).any(|span| span.tone == *tone);
    html! {
        div.chart {
            span.about { "Zoom" }
            @for zoom in ZOOMS {
                input type="radio" name=(name) id={ (name) "-" (zoom) } class={ "x" (zoom) } checked[zoom == 1];
                label for={ (name) "-" (zoom) } { (zoom) "×" }
            }
            span.legend { @for tone in Tone::ALL.into_iter().filter(is_drawn) { span { i class=(tone.name()) {} (tone.name()) } } }
            div.scroll tabindex="0" {
                div.row {
                    div.name {}
                    div.lane {
                        @for zoom in ZOOMS {
                            div class={ "axis axis" (zoom) } {
                                @for tick_ns in ticks(zoom) {
                                    span style={ "left:" (format!("{:.4}", percent(origin_ns + tick_ns))) "%" } { (tick_ns as f64 / 1e9) " s" }
                                }
                            }
                        }
                    }
                }
                @for row in rows {
                    div.row.nested[row.nested] title=(printable(&row.detail)) {
                        div.name { span { (printable(&row.label)) } small { (printable(&row.note)) } }
                        div.lane {
                            @for span in row.spans.iter().filter(|span| span.end_ns >= from_ns && span.start_ns < to_ns) {
                                i class=(span.tone.name()) style=(place(span)) {}
                            }
                        }
                    }
                }
            }
        }
    }
}
