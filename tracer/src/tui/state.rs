//! What the user has chosen. It outlives each snapshot of a live recording.

use events::{EventId, Nanos};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum View {
    #[default]
    Startup,
    Findings,
    Readiness,
    Events,
    Files,
    Node,
    Path,
}

impl View {
    pub const ALL: [Self; 7] = [
        Self::Startup,
        Self::Findings,
        Self::Readiness,
        Self::Events,
        Self::Files,
        Self::Node,
        Self::Path,
    ];
}

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub selected: usize,
    pub top: usize,
}

/// An event's place in the list, which holds while rows come and go around it.
pub type EventKey = (Nanos, EventId);

#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    Search,
    Filter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Popup {
    Help,
    Details,
}

#[derive(Default)]
pub struct State {
    pub view: View,
    cursors: [Cursor; View::ALL.len()],
    /// Absent while the chart fits the start.
    pub window: Option<(Nanos, Nanos)>,
    pub selected_event: Option<EventKey>,
    pub follow: bool,
    pub frozen: bool,
    pub show_polling: bool,
    pub files_by_failures: bool,
    pub filter: String,
    pub search: String,
    /// The events that the user came to see, and the view to go back to.
    pub evidence: Vec<EventKey>,
    pub came_from: Option<View>,
    pub prompt: Option<(Prompt, String)>,
    pub popup: Option<Popup>,
    /// Shown in place of the key hints until the next key.
    pub message: Option<String>,
    /// How many rows the last frame had room for.
    pub page: usize,
}

impl State {
    pub fn new(is_live: bool) -> Self {
        Self { follow: is_live, ..Self::default() }
    }

    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursors[self.view as usize]
    }
}
