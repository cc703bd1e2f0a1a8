use events::SECOND;

use super::*;

/// Each line comes 100 ms after the one before.
fn timed<'l>(keep: Keep, lines: impl IntoIterator<Item = &'l str>) -> Quotes {
    let (mut quoter, scrubber) =
        (Quoter::new(Party::Unit("a.service".into())), Scrubber::default());
    let mut quotes = Vec::new();
    for (index, text) in (0..).zip(lines) {
        let context = Context { at_ns: index * SECOND / 10, keep, ..Context::default() };
        quotes.extend(quoter.quote(&Line::parse(text), context, &scrubber));
    }
    quotes.extend(quoter.finish(&scrubber));
    quotes
}

fn quotes<'l>(lines: impl IntoIterator<Item = &'l str>) -> Vec<(Level, String, u32)> {
    let all = timed(Keep::Everything, lines).into_iter();
    all.map(|(_, quote)| (quote.tone, quote.text.to_string(), quote.count)).collect()
}

#[test]
fn each_syntax_gives_its_message_and_error() {
    let found = quotes([
        r#"E0102 15:04:05.250000 1 a.go:1] "One" err="rpc error: code = Unknown desc = why" path="/p""#,
        r#"time="2026-01-02T15:04:05Z" level=fatal msg="Two" error="why""#,
        r#"{"level":"warn","ts":"x","caller":"a.go:1","msg":"Three","error":"why"}"#,
        "tool: cannot open /p",
    ]);
    let expected = [
        (Level::Error, "One path=/p: why"),
        (Level::Fatal, "Two: why"),
        (Level::Warning, "Three: why"),
        (Level::Error, "tool: cannot open /p"),
    ];
    assert_eq!(found, expected.map(|(tone, text)| (tone, text.to_owned(), 1)));
}

#[test]
fn an_error_within_an_error_keeps_its_end() {
    let found = quotes([
        r#"E0102 15:04:05.250000 1 a.go:1] "It broke" err="with Error: \"exec: \\\"/a\\\": no such file\"""#,
    ]);
    assert_eq!(found[0].1, r#"It broke: with Error: "exec: "/a": no such file""#);
}

#[test]
fn an_error_on_the_next_lines_joins_its_message() {
    let found =
        quotes([r#"E0102 15:04:05.250000 1 a.go:1] "It broke" err=<"#, "\tthe", "\tcause", " >"]);
    assert_eq!(found, [(Level::Error, "It broke: the cause".to_owned(), 1)]);
}

#[test]
fn a_panic_is_one_line_with_its_place_and_is_kept_with_no_stack() {
    let stack = [
        "",
        "goroutine 1 [running]:",
        "panic({0x1, 0x2})",
        "\t/go/panic.go:7",
        "a.io/b/db.(*S).open(0x0)",
    ];
    let found =
        quotes([&["panic: no"][..], &stack, &["\t/src/error.go:1", "main.fail()"]].concat());
    assert_eq!(found, [(Level::Fatal, "panic: no (in db.(*S).open)".to_owned(), 1)]);
    assert_eq!(quotes(["panic: no"]), [(Level::Fatal, "panic: no".to_owned(), 1)]);
}

#[test]
fn a_python_traceback_is_its_last_line_with_its_place() {
    let found = quotes([
        "Traceback (most recent call last):",
        r#"  File "/opt/join.py", line 9, in <module>"#,
        "    raise_error()",
        r#"  File "/opt/net.py", line 40, in fetch"#,
        "KeyError: 'zone'",
    ]);
    assert_eq!(found, [(Level::Error, "KeyError: 'zone' (in net.py:40)".to_owned(), 1)]);
}

#[test]
fn of_a_sound_party_only_failures_and_delays_are_kept() {
    let kept = [
        "I0102 15:04:05.250000 1 a.go:1] Waited for 9s due to client-side throttling",
        r#"level=info msg="unpack took 40s""#,
        "Still waiting for the disk",
        "Connection timed out",
    ];
    let routine = [
        "Using a timeout of 30 s",
        "Setting up libgpg-error0",
        "I0102 15:04:05.250000 1 a.go:1] Up",
    ];
    assert_eq!(timed(Keep::Troubles, kept).len(), kept.len());
    assert_eq!(timed(Keep::Troubles, routine), []);
}

#[test]
fn repeats_are_folded_and_a_flood_leaves_room_for_last_words() {
    let lines: Vec<String> = (1..=9).map(|attempt| format!("attempt {attempt} failed")).collect();
    let counts: Vec<u32> =
        quotes(lines.iter().map(String::as_str)).iter().map(|quote| quote.2).collect();
    assert_eq!(counts, [1, 2, 4, 8, 9]);
    let (mut quoter, scrubber) = (Quoter::new(Party::Kernel), Scrubber::default());
    let mut quote =
        |text: &str| quoter.quote(&Line::parse(text), Context::default(), &scrubber).len();
    let quoted: usize =
        (1..1000).map(|length| quote(&format!("an error {}", "e ".repeat(length % 500)))).sum();
    assert_eq!((quoted, quote("fatal: end")), (100, 1));
}

#[test]
fn a_flood_costs_a_lasting_error_neither_its_first_nor_its_last_nor_its_count() {
    let name = |number: usize| {
        number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>()
    };
    let line = |number| match number {
        1000..2000 if number % 10 == 0 => "the vault refused us".to_owned(),
        _ => format!("cannot read {}", name(number)),
    };
    let lines: Vec<String> = (0..4000).map(line).collect();
    let found = timed(Keep::Troubles, lines.iter().map(String::as_str));
    let (at_ns, last) = found.iter().rfind(|(_, quote)| quote.text.contains("vault")).unwrap();
    assert_eq!((last.since_ns, *at_ns, last.count), (100 * SECOND, 199 * SECOND, 100));
}
