//! The key table, from which both the dispatch and the help are made.

use Action::*;
use KeyCode::Char;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    NextView,
    PreviousView,
    View(usize),
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    Left,
    Right,
    ZoomIn,
    ZoomOut,
    Fit,
    Open,
    Back,
    Search,
    NextMatch,
    PreviousMatch,
    Filter,
    Polling,
    Follow,
    Freeze,
    NextKubelet,
    Export,
    ExportScreen,
    Help,
    Quit,
}

const BINDINGS: &[(&[KeyCode], Action, &str)] = &[
    (&[KeyCode::Tab], NextView, "next view (or its number)"),
    (&[KeyCode::BackTab], PreviousView, "previous view"),
    (&[KeyCode::Up, Char('k')], Up, "up"),
    (&[KeyCode::Down, Char('j')], Down, "down"),
    (&[KeyCode::PageUp], PageUp, "a page up"),
    (&[KeyCode::PageDown], PageDown, "a page down"),
    (&[KeyCode::Home, Char('g')], First, "first row"),
    (&[KeyCode::End, Char('G')], Last, "last row"),
    (&[KeyCode::Left, Char('h')], Left, "pan left"),
    (&[KeyCode::Right, Char('l')], Right, "pan right"),
    (&[Char('+'), Char('=')], ZoomIn, "zoom in"),
    (&[Char('-')], ZoomOut, "zoom out"),
    (&[Char('0')], Fit, "fit the start"),
    (&[KeyCode::Enter], Open, "evidence, or details"),
    (&[KeyCode::Esc, KeyCode::Backspace], Back, "back"),
    (&[Char('/')], Search, "search events"),
    (&[Char('n')], NextMatch, "next match or evidence"),
    (&[Char('N')], PreviousMatch, "previous one"),
    (&[Char('&')], Filter, "filter events"),
    (&[Char('p')], Polling, "fold or show polling"),
    (&[Char('f')], Follow, "follow new events"),
    (&[Char(' ')], Freeze, "freeze the display"),
    (&[Char('K')], NextKubelet, "next kubelet, of several"),
    (&[Char('e')], Export, "export timeline JSON"),
    (&[Char('s')], ExportScreen, "save the screen as text"),
    (&[Char('?')], Help, "help"),
    (&[Char('q')], Quit, "quit"),
];

pub fn is_interrupt(key: KeyEvent) -> bool {
    key.code == Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

pub fn action(key: KeyEvent) -> Option<Action> {
    if let Char(digit @ '1'..='9') = key.code {
        return Some(View(digit as usize - '1' as usize));
    }
    BINDINGS.iter().find(|(codes, ..)| codes.contains(&key.code)).map(|(_, action, _)| *action)
}

pub fn help() -> Vec<(String, &'static str)> {
    let name = |code: &KeyCode| {
        code.to_string().replace("Backspace", "Bksp").replace("Back Tab", "Shift-Tab")
    };
    BINDINGS
        .iter()
        .map(|(codes, _, help)| (codes.iter().map(name).collect::<Vec<_>>().join(" "), *help))
        .collect()
}
