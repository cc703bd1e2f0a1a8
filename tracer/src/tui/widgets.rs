//! Pieces that the views share. All text from the node reaches the screen through them.

use analysis::text;
use events::Nanos;
use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme;
use crate::output::waterfall::{Row, Tone};

/// Exactly `width` columns of the text.
pub fn fit(text: &str, width: usize) -> String {
    let text = text::printable(text);
    let is_cut = text.width() > width;
    let room = width.saturating_sub(is_cut.into());
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= room
    };
    let mut fitted: String = text.chars().take_while(fits).collect();
    fitted.extend((is_cut && width > 0).then_some('…'));
    let padding = width.saturating_sub(fitted.width());
    fitted + &" ".repeat(padding)
}

pub fn line(text: &str, width: usize, style: Style) -> Line<'static> {
    Line::styled(fit(text, width), style)
}

pub fn paragraph(text: &str, indent: usize, width: usize, style: Style) -> Vec<Line<'static>> {
    let lines = text::wrap(text, width.saturating_sub(indent), true);
    lines.into_iter().map(|text| Line::styled(format!("{:indent$}{text}", ""), style)).collect()
}

pub fn heading(title: &str, width: usize) -> Line<'static> {
    let title = text::printable(title);
    let rule = "─".repeat(width.saturating_sub(title.width() + 1));
    Line::from_iter([
        Span::styled(format!("{title} "), theme::HEADING),
        Span::styled(rule, theme::DIM),
    ])
}

/// The first row to show, so that `selected` is in view and the list moves no more than it must.
pub fn scroll(
    top: &mut usize,
    selected: usize,
    rows: usize,
    height: usize,
) -> std::ops::Range<usize> {
    *top = (*top)
        .min(selected)
        .max((selected + 1).saturating_sub(height))
        .min(rows.saturating_sub(height));
    *top..rows.min(*top + height)
}

/// The columns and the stretch of time that a waterfall is drawn in.
pub struct Chart {
    pub label: usize,
    bar: usize,
    pub note: usize,
    window: (Nanos, Nanos),
    origin_ns: Nanos,
}

impl Chart {
    pub fn new(width: usize, window: (Nanos, Nanos), origin_ns: Nanos) -> Self {
        let (label, note) = ((width / 4).min(44), (width / 5 + 2).min(32));
        Self { label, note, bar: width.saturating_sub(label + note + 2), window, origin_ns }
    }

    /// For rows whose label is a sentence, and whose note is only a duration.
    pub fn with_long_labels(self) -> Self {
        let width = self.label + self.bar + self.note;
        let (label, note) = ((width * 2 / 3).min(80), width.min(8));
        Self { label, note, bar: width.saturating_sub(label + note), ..self }
    }

    fn column(&self, at_ns: Nanos) -> f64 {
        (at_ns as f64 - self.window.0 as f64) / (self.window.1 - self.window.0).max(1) as f64
            * self.bar as f64
    }

    /// A title over the labels, and round times over the bars.
    pub fn axis(&self, title: &str) -> Line<'static> {
        let least_step = (self.window.1 - self.window.0) / self.bar.max(1) as Nanos * 9;
        let mut steps = (6..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)));
        let step = steps.find(|step| *step >= least_step).unwrap_or(Nanos::MAX / 4);
        let mut ruler = String::new();
        let first = (self.window.0 - self.origin_ns + step - 1).div_euclid(step);
        for tick in (first..).map(|index| index.saturating_mul(step)).take(self.bar) {
            let column = self.column(self.origin_ns.saturating_add(tick)) as usize;
            if column >= self.bar {
                break;
            }
            let gap = column.saturating_sub(ruler.width());
            ruler += &format!("{}│{} s ", "─".repeat(gap), tick as f64 / 1e9);
        }
        ruler += &"─".repeat((self.bar + self.note + 1).saturating_sub(ruler.width()));
        let mut line = heading(title, self.label + 1);
        line.push_span(Span::styled(ruler, theme::DIM));
        line
    }

    pub fn row(&self, row: &Row<'_>, selected: bool) -> Line<'static> {
        let mut cells: Vec<Option<Tone>> = vec![None; self.bar];
        for span in row
            .spans
            .iter()
            .filter(|span| span.end_ns >= self.window.0 && span.start_ns <= self.window.1)
        {
            // However short, a span gets a cell.
            let first =
                (self.column(span.start_ns).round() as usize).min(self.bar.saturating_sub(1));
            let end = (self.column(span.end_ns).round() as usize)
                .max(first + usize::from(span.end_ns > span.start_ns));
            cells
                .iter_mut()
                .take(end)
                .skip(first)
                .for_each(|cell| *cell = (*cell).max(Some(span.tone)));
        }
        let label =
            fit(&format!("{}{}", if row.nested { "  " } else { "" }, row.label), self.label);
        let mut line = Line::from_iter([
            Span::styled(label, if selected { theme::SELECTED } else { Style::new() }),
            " ".into(),
        ]);
        for run in cells.chunk_by(PartialEq::eq) {
            let (glyph, style) = run[0].map_or((' ', Style::new()), theme::tone);
            line.push_span(Span::styled(glyph.to_string().repeat(run.len()), style));
        }
        line.push_span(format!(" {}", fit(&row.note, self.note)));
        line
    }
}

pub fn legend() -> Line<'static> {
    let entries = Tone::ALL.into_iter().flat_map(|tone| {
        let (glyph, style) = theme::tone(tone);
        [
            Span::styled(glyph.to_string(), style),
            Span::styled(format!(" {}  ", tone.name()), theme::DIM),
        ]
    });
    entries.collect()
}
