use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn scrubbed(text: &str) -> String {
    Scrubber::default().scrub(text).0
}

fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn between(row: &str, open: char, close: char) -> impl Iterator<Item = &str> {
    row.split(open).skip(1).filter_map(move |rest| rest.split(close).next())
}

/// A piece of the secret that is in `out`, and that the text around the secret does not explain.
fn survivor(secret: &str, around: &str, out: &str) -> Option<String> {
    let chars: Vec<char> = secret.chars().collect();
    let mut pieces = chars.windows(chars.len().min(4)).map(String::from_iter);
    pieces
        .find(|piece| out.contains(piece) && !around.contains(piece.trim()) && !piece.contains('*'))
}

#[test]
fn a_cause_stays_readable() {
    let changed: Vec<String> = rows(include_str!("causes.txt"))
        .filter(|text| scrubbed(text) != *text)
        .map(|text| format!("{text}\n{}", scrubbed(text)))
        .collect();
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

/// As the kubelet quotes another's error within its own.
fn nested(text: &str) -> String {
    format!(
        "failed to \"Start\" with Error: \"{}\"",
        text.replace('\\', r"\\").replace('"', "\\\"")
    )
}

#[test]
fn a_cause_stays_readable_within_another_error() {
    for text in rows(include_str!("causes.txt")).map(nested) {
        assert_eq!(*Scrubber::default().scrub_nested(&text), text.replace("\\\"", "\""));
    }
}

#[test]
fn a_secret_is_masked_within_another_error() {
    // A shell's trace is known only at the start of a line.
    for row in rows(include_str!("secrets.txt")).filter(|row| embedded::trace(row).is_none()) {
        let text = nested(&row.replace(['«', '»', '‹', '›'], ""));
        let out = Scrubber::default().scrub_nested(&text).0;
        let around: String = nested(row).split(['«', '»']).step_by(2).collect();
        assert!(between(row, '«', '»').all(|it| survivor(it, &around, &out).is_none()), "{out}");
    }
}

#[test]
fn each_form_of_secret_is_masked_and_its_surroundings_stay() {
    let mut wrong = Vec::new();
    for row in rows(include_str!("secrets.txt")) {
        let out = scrubbed(&row.replace(['«', '»', '‹', '›'], ""));
        let around: String = row.split(['«', '»']).step_by(2).collect();
        let leaks = between(row, '«', '»').any(|it| survivor(it, &around, &out).is_some());
        if leaks || !out.contains(MASK) || !between(row, '‹', '›').all(|it| out.contains(it)) {
            wrong.push(format!("{row}\n{out}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_command_keeps_only_what_is_listed() {
    for (words, expected) in [
        (
            &["ip6tables", "-t", "nat", "nf_conntrack", "x7Kq2Zp9w"][..],
            "ip6tables -t nat nf_conntrack ***",
        ),
        (
            &["/opt/join", "--as", "two words", "10.0.0.1:22", "30s"],
            "/opt/join --as *** 10.0.0.1:22 30s",
        ),
        (
            &["sh", "-ec", "sleep 5; register marlin | tee /tmp/a"],
            "sh -ec sleep 5; register *** | tee /tmp/a",
        ),
        (&["agent --code marlin"], "agent --code ***"),
    ] {
        assert_eq!(&*Scrubber::default().scrub_command(words.iter().copied()), expected);
    }
}

#[test]
fn an_environments_names_and_places_are_not_learnt() {
    let mut scrubber = Scrubber::default();
    for entry in [
        "cp_namespace=kube-system",
        "vip_interface=eth0",
        "NO_PROXY=localhost,10.0.0.0/8",
        "GREETING=ring",
    ] {
        scrubber.learn_assignment(entry);
    }
    let text = "kube-system/a on eth0 during localhost,10.0.0.0/8";
    assert_eq!(scrubber.mask(&format!("{text} ring")), format!("{text} ***"));
}

#[test]
fn a_name_that_is_open_only_as_a_flag_keeps_nothing_in_an_environment() {
    for ending in ["unit", "output", "state", "target", "for"] {
        let (mut scrubber, flag) = (Scrubber::default(), format!("--{ending}=marlin"));
        assert_eq!(*scrubber.scrub_command(["tool", &flag]), format!("tool {flag}"));
        scrubber.learn_variable(&format!("SITE_{}", ending.to_uppercase()), "marlin");
        assert_eq!(scrubber.mask("cannot log in as marlin"), "cannot log in as ***");
    }
}

#[test]
fn a_long_error_is_cut_at_clauses_and_keeps_its_innermost_cause() {
    for repeats in [100, 10_000] {
        let text = scrubbed(&format!("{}the cause", "failed to go on: ".repeat(repeats)));
        let (head, tail) = text.split_once(" ... ").unwrap();
        assert!(head.split(": ").all(|clause| clause == "failed to go on"), "{text}");
        assert!(tail.starts_with("failed to go on: ") && tail.ends_with(": the cause"), "{text}");
        assert!((MAX_CHARS - 20..=MAX_CHARS).contains(&text.len()));
    }
}

/// `§` stands for the secret, in one argument.
const COMMANDS: &[&[&str]] = &[
    &["k3s", "agent", "-t", "§"],
    &["register", "§", "--wait"],
    &["echo", "§"],
    &["/opt/tool", "-x", "§", "/etc/a"],
    &["tool", "--code=§"],
    &["mysql", "-p§"],
    &["env", "ANYTHING=§", "tool"],
    &["curl", "-u", "bob:§", "https://a.example"],
    &["curl", "https://bob:§@a.example/"],
    &["sudo", "docker", "login", "--password", "§"],
];
const URLS: &[&str] = &[
    "dial postgres://app:§@db.corp:5432/x: refused",
    "Get \"https://bob:§@a.example/v2/\": EOF",
    "proxy http://bob:§@10.0.0.1:3128 is down",
    "open app:§@tcp(db:3306)/x",
];
const NAMES: &[&str] =
    &["password", "DB_PW", "apiKey", "client_secret", "X-Auth-Token", "REGISTRY_CREDS_PROD"];
/// `¶` stands for the name, and `"§"` for the secret as JSON quotes it.
const PAIRS: &[&str] = &[
    "¶=§",
    "bad ¶=§ other=1",
    "¶ = §",
    "error: ¶: §",
    "¶=\"§\" other=1",
    "{\"¶\": \"§\", \"a\": 1}",
    "{\"name\":\"¶\",\"value\":\"§\"}",
    ":¶ => \"§\"",
    "unknown flag --¶=§",
];

/// What the finders look for, and characters of each length.
const PIECES: &[&str] = &[
    "+ ",
    "token",
    "password",
    "key",
    "args",
    " -p",
    "-",
    "://",
    "{A:",
    "=",
    ":",
    "@",
    "\"",
    "'",
    "\\",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    ",",
    " ",
    " ",
    "\n",
    "\0",
    "é",
    "€",
    "𝄞",
    "a",
    "1",
    "/",
    ".",
    "%",
    "$",
    "value",
    " for ",
    "sh -c ",
    "0a1b2c3d4e5f6a7b8c9d",
    "CMD (",
];

/// Up to four words, which symbols, quotes and spaces join.
fn secret() -> impl Strategy<Value = String> {
    let word = "(marlin|quartz|Winter2026|zq[a-z]{3,8}|[A-Z][a-z]{4}[0-9]{1,4})";
    let joiner = r#"( |[!@#$%^&*()_+,;?/|<>~{}\[\]"'\\-] ?)"#;
    proptest::string::string_regex(&format!("{word}({joiner}{word}){{0,3}}[!#$%*?]?")).unwrap()
}

fn assert_gone(secret: &str, text: &str, out: &str) -> Result<(), TestCaseError> {
    for word in secret.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        prop_assert!(!out.contains(word), "{text}\n{out}");
    }
    Ok(())
}

fn json(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn no_secret_survives_in_a_command_of_any_origin(form in select(COMMANDS), secret in secret()) {
        let words: Vec<String> = form.iter().map(|word| word.replace('§', &secret)).collect();
        let out = Scrubber::default().scrub_command(words.iter().map(String::as_str));
        assert_gone(&secret, &words.join(" "), &out)?;
        let quoted: Vec<String> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        let list = serde_json::to_string(&words).unwrap();
        for text in [
            format!("+ {}", quoted.join(" ")),
            format!("command {list} failed"),
            format!("err={}", json(&format!("args: {list}"))),
        ] {
            assert_gone(&secret, &text, &scrubbed(&text))?;
        }
    }

    #[test]
    fn no_secret_survives_in_a_url(form in select(URLS), secret in secret()) {
        let text = form.replace('§', &secret);
        assert_gone(&secret, &text, &scrubbed(&text))?;
    }

    #[test]
    fn no_secret_survives_after_a_telling_name_at_any_depth(
        (form, name, secret, depth) in (select(PAIRS), select(NAMES), secret(), 0..4)
    ) {
        let mut text = form.replace('¶', name).replace("\"§\"", &json(&secret)).replace('§', &secret);
        for _ in 0..depth {
            text = format!("err={}", json(&text));
        }
        assert_gone(&secret, &text, &scrubbed(&text))?;
    }

    #[test]
    fn a_long_random_string_is_masked_anywhere(secret in "[A-Za-z0-9]{32,60}|[A-Za-z0-9+/]{44}", form in select(&["said @.", "open /run/@/x"][..])) {
        let text = scrubbed(&form.replace('@', &secret));
        prop_assert!(!text.contains(&secret[4..secret.len() - 4]), "{text}");
    }

    #[test]
    fn hexadecimal_stays_only_as_an_identifier(hex in "[a-f][0-9][0-9a-f]{30,62}") {
        prop_assert_eq!(scrubbed(&format!("said {hex}.")), "said ***.");
        for text in [format!("no container {hex}"), format!("open /run/{hex}/x")] {
            prop_assert_eq!(scrubbed(&text), text);
        }
    }

    #[test]
    fn a_variables_value_is_masked_whatever_it_looks_like(value in "[a-j][a-j \"]{4,20}q") {
        let mut scrubber = Scrubber::default();
        scrubber.learn_variable("GREETING", &value);
        prop_assert_eq!(&*scrubber.scrub(&format!("<{value}> <{value:?}>")), "<***> <\"***\">");
    }

    #[test]
    fn any_text_gives_one_bounded_line(pieces in vec(select(PIECES), 0..200)) {
        let text = pieces.concat();
        for out in [scrubbed(&text), Scrubber::default().scrub_command(text.split(',')).0] {
            prop_assert!(out.chars().count() <= MAX_CHARS && !out.contains(char::is_control));
        }
    }
}
