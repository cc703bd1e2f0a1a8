//! The one way for text from the node to enter an event. docs/security.md says what can slip through.

mod entropy;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::LazyLock};

use regex_lite::{Captures, Regex};

pub const MASK: &str = "***";
pub const MAX_CHARS: usize = 400;
/// What a long text keeps of its start. The rest goes to its end, where a Go error has its cause.
const HEAD_CHARS: usize = 130;
const WORD_BYTES: usize = 24;
const MAX_INPUT_BYTES: usize = 16 << 10;
const MAX_VALUES: usize = 8192;
/// A shorter value turns up in too many other words.
const MIN_VALUE_CHARS: usize = 4;

/// Text that has been through the scrubber. Nothing else can make one, but the reading of a file.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Scrubbed(String);

impl std::ops::Deref for Scrubbed {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The end of a name whose value is a secret.
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?|authorization|auth|cookie|signature|sig|dsn)(?:[-_]?(?:data|id|value|string))?";

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and the tests run each")]
fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("NAME", SECRET_NAME)).unwrap()
}

/// A part of each word in `SECRET_NAME`.
const NAME_SIGNS: &str = "pass pwd secret token key credential auth cookie sig dsn";

/// The patterns are slow, so each is tried only on text that has one of its signs.
fn has_sign(lower_case: &str, signs: &str) -> bool {
    signs.split(' ').any(|sign| lower_case.contains(sign))
}

/// Each pattern's signs, the pattern, and what replaces it.
static SHAPES: LazyLock<Vec<(&str, Regex, &str)>> = LazyLock::new(|| {
    let shapes = [
        ("-----begin", r"(?s)-----BEGIN.*?(?:-----END[^-]*-----|$)", MASK),
        // A value in a Go struct can hold any bracket, so the dump runs to the last.
        ("{", r"(?s)(&?\b[\w.]+)?\{(?:[A-Z]\w*:|\[\]|\{\D)(?:.*\}|.*)", "$1{***}"),
        ("://", r#"(://)[^/\s"]*@"#, "$1***@"),
        ("://", r#"(\b[a-z][a-z0-9+]*://[^\s?"]*\?)[^\s"]+"#, "$1***"),
        (
            "bearer basic",
            r"(?i)\b(bearer|basic)(\s+)[\w.~+/=-]*[0-9A-Z_.=][\w.~+/=-]{3,}",
            "$1$2***",
        ),
        (
            "authorization cookie",
            r#"(?i)(\b(?:authorization|cookie)\\?"?:\s*\\?"?)[^"']+"#,
            "$1***",
        ),
        (NAME_SIGNS, r"(?i)((?:^|\s)--?[\w-]*NAME\s+)[^\s/-]\S*", "$1***"),
        ("-u", r"((?:^|\s)(?:-u|--user|--proxy-user)[ =]?)[^\s:]+:\S+", "$1***"),
        ("env", r#"(env(?:From)?\[\d+\][\w.]*: [A-Za-z ]+: )\\?".*?": "#, "$1***: "),
        (
            ". k10 eyj",
            r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\bK10[0-9a-f]{20,}\S*|\beyJ[\w-]{8,}[\w.-]*",
            MASK,
        ),
        (
            "akia asia ya29. aiza ghp_ gho_ ghu_ ghs_ ghr_ glpat- xox hvs. k8s-aws",
            r"\b(?:A[KS]IA[A-Z0-9]{16}|(?:ya29\.|AIza|gh[pousr]_|glpat-|xox[abp]-|hvs\.|k8s-aws-v1\.)[\w.-]{12,})",
            MASK,
        ),
    ];
    shapes
        .into_iter()
        .map(|(signs, text, replacement)| (signs, pattern(text), replacement))
        .collect()
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)(?P<name>[\w.-]*NAME)(?P<sign>\\?["']?\s*[:=]\s*)(?P<value>\\"[^"]*"|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,;]+)"#,
    )
});
static SECRET_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)NAME$"));
/// Paths, addresses, flags, numbers and switches: an environment is full of them, and errors name them.
static PUBLIC_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:/[a-z0-9_./:-]*|--?[a-z].*|[\d.:,/]+|(?:[a-z]+://)[\w.:/-]+|true|false|localhost[\w.,:/ -]*)$",
    )
});
/// What every process has.
const COMMON_VARIABLES: [&str; 12] = [
    "HOME",
    "HOSTNAME",
    "LANG",
    "LOGNAME",
    "NODE_NAME",
    "PATH",
    "POD_NAME",
    "POD_NAMESPACE",
    "PWD",
    "SHELL",
    "TERM",
    "USER",
];

/// After `token: ` comes a secret, or the next error of a Go chain.
fn mask_assignment(found: &Captures<'_>, text: &str) -> String {
    let (name, sign, value) = (&found["name"], &found["sign"], &found["value"]);
    let goes_on = found.get(0).is_some_and(|all| text[all.end()..].starts_with(' '));
    let is_prose = sign == ": "
        && !name.contains(['-', '_'])
        && goes_on
        && value.trim_end_matches(':').chars().all(|c| c.is_ascii_lowercase());
    let is_path = value.starts_with('/') && PUBLIC_VALUE.is_match(value.trim_end_matches(':'));
    let stays = (is_prose || is_path) && !name.to_lowercase().contains("pass");
    format!("{name}{sign}{}", if stays { value } else { MASK })
}

/// Knows the shapes of secrets, and the exact values that it has been told of.
#[derive(Default)]
pub struct Scrubber {
    values: BTreeSet<String>,
    /// Names and values that were found to be no secret. Most processes inherit the same few.
    public: BTreeSet<String>,
}

impl Scrubber {
    pub fn learn_secret(&mut self, secret: &str) {
        for line in secret
            .lines()
            .map(str::trim)
            .filter(|line| (MIN_VALUE_CHARS..=MAX_INPUT_BYTES).contains(&line.len()))
        {
            if self.values.len() < MAX_VALUES {
                // A log line can hold it as it is, or as Go quotes it.
                self.values.extend([
                    line.to_owned(),
                    line.replace('\\', r"\\").replace('"', "\\\""),
                    line.replace("\\\"", "\""),
                ]);
            }
        }
    }

    /// One variable of an environment.
    pub fn learn_variable(&mut self, name: &str, value: &str) {
        if COMMON_VARIABLES.contains(&name) || self.values.contains(value) {
            return;
        }
        let assignment = format!("{name}={value}");
        if self.public.contains(&assignment) {
            return;
        }
        let is_path = value.starts_with('/') && PUBLIC_VALUE.is_match(value);
        let is_public =
            if has_sign(&name.to_ascii_lowercase(), NAME_SIGNS) && SECRET_VARIABLE.is_match(name) {
                is_path
            } else {
                PUBLIC_VALUE.is_match(value)
            };
        if !is_public {
            self.learn_secret(value);
        } else if self.public.len() < MAX_VALUES && assignment.len() <= MAX_CHARS {
            self.public.insert(assignment);
        }
    }

    /// `NAME=VALUE`, as /proc, systemd and the runtimes list them.
    pub fn learn_assignment(&mut self, entry: &str) {
        if let Some((name, value)) = entry.split_once('=') {
            self.learn_variable(name.trim(), value.trim().trim_matches(['"', '\'']));
        }
    }

    pub fn scrub(&self, text: &str) -> Scrubbed {
        Scrubbed(shorten(&entropy::mask(&self.mask_known(text), entropy::IN_TEXT)))
    }

    /// An argument has no sentence around it to show what it is, so less is needed to mask one.
    pub fn scrub_command<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Scrubbed {
        let line = words.into_iter().collect::<Vec<_>>().join(" ");
        let line = self.mask_known(&line);
        let (program, arguments) = line.split_at(line.find(' ').unwrap_or(line.len()));
        Scrubbed(shorten(
            &(entropy::mask(program, entropy::IN_TEXT)
                + &entropy::mask(arguments, entropy::IN_COMMAND)),
        ))
    }

    fn mask_known(&self, text: &str) -> String {
        // Half a secret has no shape, so a cut word goes whole.
        let cut = &text[..text.floor_char_boundary(MAX_INPUT_BYTES)];
        let text = if cut.len() < text.len() {
            cut.trim_end_matches(|c: char| !c.is_whitespace())
        } else {
            text
        };
        let mut known: Vec<&String> =
            self.values.iter().filter(|value| text.contains(value.as_str())).collect();
        known.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let mut text = known
            .into_iter()
            .fold(text.to_owned(), |text, value| text.replace(value.as_str(), MASK));
        let lower_case = text.to_ascii_lowercase();
        for (_, shape, replacement) in
            SHAPES.iter().filter(|(signs, ..)| has_sign(&lower_case, signs))
        {
            text = shape.replace_all(&text, *replacement).into_owned();
        }
        if !has_sign(&lower_case, NAME_SIGNS) {
            return text;
        }
        ASSIGNMENT
            .replace_all(&text, |found: &Captures<'_>| mask_assignment(found, &text))
            .into_owned()
    }
}

/// One line, of bounded length.
fn shorten(text: &str) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let chars: Vec<char> = words.collect::<Vec<_>>().join(" ").chars().collect();
    if chars.len() <= MAX_CHARS {
        return chars.into_iter().collect();
    }
    let (head, tail) = (&chars[..HEAD_CHARS], &chars[chars.len() - (MAX_CHARS - HEAD_CHARS - 5)..]);
    let (head, tail) = (String::from_iter(head), String::from_iter(tail));
    // Each is cut between words, unless that loses much of it.
    let head =
        head.rsplit_once(' ').filter(|(_, cut)| cut.len() < WORD_BYTES).map_or(&*head, |it| it.0);
    let tail =
        tail.split_once(' ').filter(|(cut, _)| cut.len() < WORD_BYTES).map_or(&*tail, |it| it.1);
    format!("{head} ... {tail}")
}
