//! Every view, drawn from recordings of a real kubelet.

use analysis::testing::Script;
use events::recording;
use ratatui::{crossterm::event::KeyCode, layout::Rect};

use super::*;

const PLAIN: Abilities = Abilities { colour: false, unicode: false };
const RICH: Abilities = Abilities { colour: true, unicode: true };

fn load(name: &str) -> Trace {
    let path = format!("{}/tests/recordings/{name}.kst", env!("CARGO_MANIFEST_DIR"));
    recording::read(std::fs::File::open(path).unwrap()).unwrap()
}

/// The screen after each of `keys` has been pressed, with a frame between them.
fn screen(trace: &Trace, keys: &str, (width, height): (u16, u16), abilities: Abilities) -> Buffer {
    let analysis = Analysis::of(trace, None);
    let mut state = State::new(false);
    let mut snapshot = Snapshot::new(&analysis, false, &state);
    let mut keys = keys.chars();
    loop {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        views::draw(&mut buffer, &snapshot, &mut state);
        abilities.apply(&mut buffer);
        let code = match keys.next() {
            Some('\n') => KeyCode::Enter,
            Some('\x1b') => KeyCode::Esc,
            Some(key) => KeyCode::Char(key),
            None => return buffer,
        };
        input::handle(code.into(), &mut state, &mut snapshot);
    }
}

fn small(trace: &Trace, keys: &str) -> String {
    screen_text(&screen(trace, keys, (80, 24), RICH))
}

#[test]
fn views_at_80x24() {
    let (race, init) = (load("manifest-missed"), load("kubeadm-init"));
    let views = [
        ("startup_race", &race, ""),
        ("startup_kubeadm", &init, ""),
        ("startup_zoomed", &race, "+l"),
        ("findings", &race, "2"),
        ("evidence", &race, "2\nn"),
        ("details", &race, "2\nn\n"),
        ("readiness", &init, "3jj"),
        ("events_filtered", &race, "&web.yaml\n"),
        ("files", &race, "5l"),
        ("node", &init, "6"),
        ("path", &init, "7"),
        ("help", &race, "?"),
    ];
    for (name, trace, keys) in views {
        insta::assert_snapshot!(name, small(trace, keys));
    }
}

#[test]
fn startup_at_200x50() {
    insta::assert_snapshot!(screen_text(&screen(&load("kubeadm-init"), "", (200, 50), RICH)));
}

#[test]
fn a_plain_terminal_gets_ascii_and_no_colour() {
    let buffer = screen(&load("manifest-missed"), "", (80, 24), PLAIN);
    assert!(
        buffer
            .content
            .iter()
            .all(|cell| cell.symbol().is_ascii() && cell.fg == ratatui::style::Color::Reset)
    );
    insta::assert_snapshot!(screen_text(&buffer));
}

#[test]
fn escape_returns_from_the_evidence_and_search_finds_an_event() {
    let race = load("manifest-missed");
    assert_eq!(small(&race, "2\nnn\x1b"), small(&race, "2"));
    assert!(small(&race, "/SYMLINK /var\n\n").contains(r#"kind: "symlink""#));
    assert!(small(&race, "/nothing says this\n").contains("No match."));
}

#[test]
fn no_size_and_no_key_breaks_a_view() {
    let keys = "jGk\n\x1bg+++l-h0npf N?x";
    for trace in [load("manifest-missed"), Trace::default()] {
        for (width, height) in [(0, 0), (1, 1), (12, 5), (40, 9), (300, 3)] {
            let script: String = ('1'..='8').map(|view| format!("{view}{keys}")).collect();
            assert_eq!(screen(&trace, &script, (width, height), RICH).area.width, width);
        }
    }
}

#[test]
fn names_from_the_node_cannot_steer_the_terminal() {
    let name = "/m/\x1b[2J\n\"<b>";
    let script = Script::kubelet()
        .stat_missing(1.0, "/m")
        .manifest(1.5, name, "web")
        .watch(2.0, "/m")
        .open(21.0, name);
    for view in ["1jj", "2", "4", "4G\n", "5", "6"] {
        let text = screen_text(&screen(&script.0, view, (200, 30), RICH));
        assert!(text.contains(r#"\u{1b}[2J\n"<b>"#) && !text.contains('\x1b'), "{view}: {text}");
    }
}
