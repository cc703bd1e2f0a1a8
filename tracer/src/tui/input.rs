//! What each key does to the state.

use events::{Event, MILLISECOND, Nanos, TIME_LIMIT};
use ratatui::crossterm::event::{KeyCode, KeyEvent};

use super::{
    event_rows::{self, EventRows},
    keys::{self, Action},
    snapshot::Snapshot,
    state::{Popup, Prompt, State, View},
};

/// What only the main loop can do.
#[derive(Debug, PartialEq)]
pub enum Request {
    Quit,
    Export,
    ExportScreen,
    NextKubelet,
}

pub fn handle(key: KeyEvent, state: &mut State, snapshot: &mut Snapshot<'_>) -> Option<Request> {
    if keys::is_interrupt(key) {
        return Some(Request::Quit);
    }
    state.message = None;
    let listed = (state.filter.clone(), state.show_polling);
    let request = if state.prompt.is_some() {
        type_in_prompt(key.code, state, snapshot);
        None
    } else {
        let action = keys::action(key);
        match state.popup.take() {
            Some(_) if action != Some(Action::Quit) => None,
            _ => act(action?, state, snapshot),
        }
    };
    if listed != (state.filter.clone(), state.show_polling) {
        snapshot.events = EventRows::new(&snapshot.analysis.timeline.trace.events, state);
    }
    request
}

fn type_in_prompt(code: KeyCode, state: &mut State, snapshot: &Snapshot<'_>) {
    let Some((prompt, mut text)) = state.prompt.take() else { return };
    match (code, prompt) {
        (KeyCode::Esc, _) => return,
        (KeyCode::Enter, Prompt::Filter) => return state.filter = text,
        (KeyCode::Enter, Prompt::Search) => {
            state.search = text.to_lowercase();
            return step_match(true, state, snapshot);
        }
        (KeyCode::Backspace, _) => drop(text.pop()),
        (KeyCode::Char(typed), _) => text.push(typed),
        _ => {}
    }
    state.prompt = Some((prompt, text));
}

fn act(action: Action, state: &mut State, snapshot: &Snapshot<'_>) -> Option<Request> {
    let (views, page) = (View::ALL.len(), state.page.max(1) as isize);
    match action {
        Action::NextView => state.view = View::ALL[(state.view as usize + 1) % views],
        Action::PreviousView => state.view = View::ALL[(state.view as usize + views - 1) % views],
        Action::View(index) => state.view = *View::ALL.get(index)?,
        Action::Up => move_by(-1, state, snapshot),
        Action::Down => move_by(1, state, snapshot),
        Action::PageUp => move_by(-page, state, snapshot),
        Action::PageDown => move_by(page, state, snapshot),
        Action::First => move_by(isize::MIN, state, snapshot),
        Action::Last => move_by(isize::MAX, state, snapshot),
        Action::Left | Action::Right if state.view == View::Files => {
            state.files_by_failures ^= true
        }
        Action::Left => reframe(state, snapshot, -0.25, 1.0),
        Action::Right => reframe(state, snapshot, 0.25, 1.0),
        Action::ZoomIn => reframe(state, snapshot, 0.0, 0.5),
        Action::ZoomOut => reframe(state, snapshot, 0.0, 2.0),
        Action::Fit => state.window = None,
        Action::Open => open(state, snapshot),
        Action::Back => {
            state.view = state.came_from.take().unwrap_or(state.view);
            state.evidence.clear();
            state.filter.clear();
            state.search.clear();
        }
        Action::Search | Action::Filter => {
            state.view = View::Events;
            state.prompt = Some((
                if action == Action::Search { Prompt::Search } else { Prompt::Filter },
                String::new(),
            ));
        }
        Action::NextMatch | Action::PreviousMatch => {
            step_match(action == Action::NextMatch, state, snapshot)
        }
        Action::Polling => state.show_polling ^= true,
        Action::Follow => {
            state.selected_event = snapshot
                .events
                .get(snapshot.events.selected(state))
                .map(|(event, _)| event_rows::key(event));
            state.follow ^= true;
        }
        Action::Freeze => state.frozen ^= snapshot.is_live,
        Action::Help => state.popup = Some(Popup::Help),
        Action::Export => return Some(Request::Export),
        Action::ExportScreen => return Some(Request::ExportScreen),
        Action::NextKubelet => return Some(Request::NextKubelet),
        Action::Quit => return Some(Request::Quit),
    }
    None
}

fn move_by(rows: isize, state: &mut State, snapshot: &Snapshot<'_>) {
    let last = snapshot.rows(state.view).saturating_sub(1);
    if state.view == View::Events {
        let row = snapshot.events.selected(state).saturating_add_signed(rows).min(last);
        state.selected_event = snapshot.events.get(row).map(|(event, _)| event_rows::key(event));
        state.follow = snapshot.is_live && rows == isize::MAX;
    } else {
        let cursor = state.cursor();
        cursor.selected = cursor.selected.saturating_add_signed(rows).min(last);
    }
}

/// Moves the window by a share of its width, and scales it from its left edge.
fn reframe(state: &mut State, snapshot: &Snapshot<'_>, shift: f64, scale: f64) {
    let timeline = &snapshot.analysis.timeline;
    let (start_ns, end_ns) = state.window.unwrap_or(snapshot.fitted);
    let width = (end_ns - start_ns) as f64;
    let first_ns = timeline.start_ns.min(snapshot.fitted.0);
    let start_ns = (start_ns + (width * shift) as Nanos).min(timeline.end_ns).max(first_ns);
    state.window =
        Some((start_ns, start_ns + ((width * scale) as Nanos).clamp(10 * MILLISECOND, TIME_LIMIT)));
}

fn open(state: &mut State, snapshot: &Snapshot<'_>) {
    let selected = state.cursor().selected;
    let evidence: Option<&[&Event]> = match state.view {
        View::Startup => snapshot.startup.get(selected).map(|row| &*row.evidence),
        View::Path => snapshot.path.get(selected).map(|row| &*row.evidence),
        View::Readiness => snapshot.readiness.get(selected).map(|(_, row)| &*row.evidence),
        View::Findings => {
            snapshot.analysis.findings.get(selected).map(|finding| &*finding.evidence)
        }
        View::Events => return state.popup = Some(Popup::Details),
        View::Files => {
            let Some(file) = snapshot.files(state.files_by_failures).get(selected) else {
                return;
            };
            state.filter = file.path.to_owned();
            state.came_from = Some(std::mem::replace(&mut state.view, View::Events));
            return;
        }
        View::Node => None,
    };
    let Some(evidence) = evidence.filter(|evidence| !evidence.is_empty()) else { return };
    state.evidence = evidence.iter().map(|event| event_rows::key(event)).collect();
    state.evidence.sort_unstable();
    state.selected_event = state.evidence.first().copied();
    state.came_from = Some(std::mem::replace(&mut state.view, View::Events));
    state.follow = false;
    state.filter.clear();
    state.search.clear();
}

/// Goes to the next row that matches the search or, with none, that is evidence; it wraps round.
fn step_match(forward: bool, state: &mut State, snapshot: &Snapshot<'_>) {
    let (rows, from) = (snapshot.events.len(), snapshot.events.selected(state));
    let is_match = |(event, polls): &(&Event, u32)| match &*state.search {
        "" => state.evidence.binary_search(&event_rows::key(event)).is_ok(),
        needle => *polls == 0 && event_rows::matches(event, needle),
    };
    let order =
        (1..=rows).map(|step| if forward { from + step } else { from + rows - step } % rows);
    match order.filter_map(|row| snapshot.events.get(row)).find(is_match) {
        Some((event, _)) => {
            (state.selected_event, state.follow, state.view) =
                (Some(event_rows::key(event)), false, View::Events);
        }
        None => state.message = Some("No match.".to_owned()),
    }
}
