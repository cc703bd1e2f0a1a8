//! The event list's rows: filtered, with each run of polling folded into one.

use events::Event;

use super::state::{EventKey, State};
use crate::output::describe;

pub struct EventRows<'a> {
    events: &'a [Event],
    /// Each row's first event, and how many polls it stands for; zero for an ordinary row.
    rows: Vec<(u32, u32)>,
}

pub fn key(event: &Event) -> EventKey {
    (event.at_ns, event.id)
}

/// `needle` is in lower case.
pub fn matches(event: &Event, needle: &str) -> bool {
    describe::event(event).to_lowercase().contains(needle)
}

impl<'a> EventRows<'a> {
    pub fn new(events: &'a [Event], state: &State) -> Self {
        let filter = state.filter.to_lowercase();
        let mut rows: Vec<(u32, u32)> = Vec::new();
        for (index, event) in (0..).zip(events) {
            if !filter.is_empty() && !matches(event, &filter) {
                continue;
            }
            let folds = filter.is_empty() && !state.show_polling && event.is_polling();
            match rows.last_mut() {
                Some((_, polls)) if folds && *polls > 0 => *polls += 1,
                _ => rows.push((index, folds.into())),
            }
        }
        Self { events, rows }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn get(&self, row: usize) -> Option<(&'a Event, u32)> {
        self.rows.get(row).map(|(index, polls)| (&self.events[*index as usize], *polls))
    }

    /// The row that the selection is on.
    pub fn selected(&self, state: &State) -> usize {
        let after = |wanted| {
            self.rows.partition_point(|(index, _)| key(&self.events[*index as usize]) <= wanted)
        };
        if state.follow { self.len() } else { state.selected_event.map_or(0, after) }
            .saturating_sub(1)
    }
}
