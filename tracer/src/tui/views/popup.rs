//! The help and an event's details, drawn over a view.

use ratatui::{
    buffer::Buffer,
    layout::Constraint,
    style::Style,
    text::{Line, Span},
    widgets::{Block, Clear, Padding, Paragraph, Widget},
};

use super::Lines;
use crate::{
    output::describe,
    tui::{
        keys,
        snapshot::Snapshot,
        state::{Popup, State},
        theme, widgets,
    },
};

pub fn draw(buffer: &mut Buffer, snapshot: &Snapshot<'_>, state: &State) {
    let width = buffer.area.width.min(if state.popup == Some(Popup::Help) { 80 } else { 120 });
    let (title, lines) = match state.popup {
        Some(Popup::Help) => (" Keys ", help()),
        Some(Popup::Details) => {
            (" Event ", details(snapshot, state, usize::from(width).saturating_sub(4)))
        }
        None => return,
    };
    let area = buffer
        .area
        .centered(Constraint::Length(width), Constraint::Length(lines.len().min(1000) as u16 + 2));
    Clear.render(area, buffer);
    let block = Block::bordered()
        .title(title)
        .title_bottom(" any key closes ")
        .padding(Padding::horizontal(1));
    Paragraph::new(lines).block(block).render(area, buffer);
}

fn help() -> Lines {
    let entries = keys::help();
    let (left, right) = entries.split_at(entries.len().div_ceil(2));
    let cell = |(keys, help): &(String, &str)| {
        [Span::styled(format!("{keys:<11}"), theme::BOLD), Span::raw(format!("{help:<27}"))]
    };
    (0..left.len())
        .map(|row| {
            left.get(row).into_iter().chain(right.get(row)).flat_map(cell).collect::<Line<'_>>()
        })
        .collect()
}

fn details(snapshot: &Snapshot<'_>, state: &State, width: usize) -> Lines {
    let Some((event, _)) = snapshot.events.get(snapshot.events.selected(state)) else {
        return Vec::new();
    };
    let mut lines = widgets::paragraph(&describe::event(event), 0, width, theme::BOLD);
    if let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(event) {
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            lines.extend(widgets::paragraph(&format!("{name}: {value}"), 0, width, Style::new()));
        }
    }
    lines
}
