//! Finds the value after a telling name in free text, to its end.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::{
    forms,
    masks::{Masks, after, before, first, last},
    quoting::{self, QUOTES},
    telling::{self, Secrecy},
    words::{ARGUMENTS, ERROR_OPENERS, FAILURES, OPEN_KEYS, letters},
};

const LOOK_BYTES: usize = 160;
const MAX_NAME_BYTES: usize = 128;
/// A quote, as JSON, HTML, URLs and C escape it.
const ESCAPED_QUOTES: [&str; 6] = ["u0022", "x22", "&quot;", "&#34;", "&#39;", "%22"];
/// A sentence about a flag goes on with one of these.
const AFTER_A_FLAGS_NAME: [&str; 12] = [
    "and", "cannot", "flag", "has", "is", "must", "option", "or", "requires", "should", "to", "was",
];
/// What follows a program's name, even one such as `chpasswd`.
const SHELL_ERRORS: [&str; 4] =
    ["command not found", "no such file", "not found", "permission denied"];
const PUNCTUATION: [char; 12] = ['.', ',', ':', ';', '(', ')', '[', ']', '}', '"', '\'', '\\'];

#[expect(clippy::unwrap_used, reason = "the patterns are a few constants")]
static SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder().ascii_case_insensitive(true).build(telling::SIGNS).unwrap()
});

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// `=`, or a colon as JSON and Go's dumps have it.
    Assignment,
    /// A colon and a space, which also joins the errors of a chain.
    Colon,
    /// The name is a flag, and a space follows.
    Flag,
    /// The name is a word of a sentence.
    Sentence,
}

struct Name<'t> {
    before: &'t str,
    word: &'t str,
    secrecy: Secrecy,
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn first_word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or(text)
}

fn skip_quotes(mut text: &str) -> &str {
    loop {
        let bare = text.trim_start_matches(['\\', '"', '\'', '`', ']']);
        match ESCAPED_QUOTES.iter().find_map(|quote| bare.strip_prefix(quote)) {
            Some(rest) => text = rest,
            None => return bare,
        }
    }
}

/// The value in `"name": "DB_PASSWORD", "value": "x"` and its like.
fn value_field(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_whitespace() || ",\\\"'".contains(c));
    let rest =
        ["value", "Value", "nvalue", "n  value"].iter().find_map(|it| rest.strip_prefix(it))?;
    Some(skip_quotes(rest).strip_prefix([':', '='])?.trim_start())
}

/// The error of an API object's validation repeats the field's value.
fn invalid_value(text: &str) -> Option<&str> {
    ["Invalid value: ", "Unsupported value: "].iter().find_map(|words| text.strip_prefix(words))
}

fn begins_as_error(value: &str) -> bool {
    let mut words = value.split(' ');
    let (word, next) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_status =
        word.len() == 3 && forms::is_number(word) && forms::is_word(next.trim_matches(PUNCTUATION));
    let stem = word.trim_matches(PUNCTUATION).split(['/', '\'']).next().unwrap_or_default();
    // In `Authorization: Token x`, the word names a scheme.
    let is_subject = stem == "token" && ["is", "has", "was", "expired", "contains"].contains(&next);
    is_status || is_subject || ["x509", "oauth2", "asn1"].contains(&stem) || ERROR_OPENERS.has(stem)
}

fn reports_failure(text: &str) -> bool {
    letters(text).any(|word| FAILURES.has(word))
        || ["not ", "n't ", "no such", "timed out"].iter().any(|words| text.contains(words))
}

fn is_of_a_verdict(word: &str) -> bool {
    let word = word.trim_matches(PUNCTUATION);
    FAILURES.has_exactly(word)
        || ["is", "was", "has", "does", "not", "valid", "exist", "found", "match"].contains(&word)
}

/// Whether the words that begin `rest` are no longer part of an unquoted value.
fn ends_value(previous: &str, rest: &str) -> bool {
    let mut words = first(rest, LOOK_BYTES).split(' ');
    let (word, next) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let bare = word.trim_matches(PUNCTUATION);
    let is_field = word.split_once(['=', ':']).is_some_and(|(name, value)| {
        let is_name = name.chars().all(|c| c.is_ascii_alphabetic() || "_-.".contains(c));
        name.len() >= 3 && is_name && !value.is_empty()
    });
    let is_flag =
        word.strip_prefix("--").is_some_and(|name| name.len() > 2 && forms::is_identifier(name));
    let is_place = forms::is_system_path(bare)
        || forms::is_url(bare)
        || (forms::is_host(bare) && (bare.contains(':') || bare.matches('.').count() > 1));
    // A passphrase can hold `failed`, so such words end it only if no other word follows in their clause.
    let clause = first(rest, LOOK_BYTES + 1).split(": ").next().unwrap_or_default();
    let is_verdict = (FAILURES.has_exactly(bare)
        || (matches!(word, "is" | "was" | "has" | "does") && reports_failure(&format!("{next} "))))
        && clause.split(' ').all(is_of_a_verdict)
        && clause.len() <= LOOK_BYTES;
    is_field
        || is_flag
        || is_place
        || is_verdict
        || (previous.ends_with(':') && begins_as_error(rest))
}

/// A value can hold spaces, so it runs on until something else clearly begins.
fn unquoted_value(text: &str) -> &str {
    let mut end = first_word(text).len();
    loop {
        let (value, rest) = (&text[..end], text[end..].trim_start());
        if rest.is_empty() {
            return value;
        }
        if ends_value(value, rest) {
            return value.strip_suffix([':', ',', ';']).unwrap_or(value);
        }
        end = text.len() - rest.len() + first_word(rest).len();
    }
}

impl<'t> Name<'t> {
    fn new(before: &'t str, word: &'t str) -> Option<Self> {
        let mut name = Self { before: last(before, LOOK_BYTES), word, secrecy: Secrecy::Token };
        name.secrecy = match telling::secrecy(word) {
            // As in `api key` and `client secret`.
            Some(Secrecy::Key) if name.follows(&["api", "access", "secret", "license", "auth"]) => {
                Secrecy::Token
            }
            Some(secrecy) => secrecy,
            None if word == "Basic" || word == "IDENTIFIED" => Secrecy::Token,
            None => return None,
        };
        Some(name)
    }

    fn previous_word(&self) -> &str {
        let lead = self.before.strip_suffix(' ').unwrap_or_default();
        lead.rsplit([' ', '"']).next().unwrap_or_default()
    }

    fn follows(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.previous_word()))
    }

    /// As in `failed to read password`, and unlike `failed to log in with password`.
    fn is_what_failed(&self) -> bool {
        let clause = self.before.rsplit(": ").next().unwrap_or_default();
        reports_failure(&clause.to_ascii_lowercase())
            && !self.follows(&["with", "using", "invalid", "incorrect", "bad", "wrong", "unknown"])
    }

    /// A Secret of Kubernetes, whose name is no secret.
    fn is_a_resource(&self) -> bool {
        ["secret", "secrets"].iter().any(|word| word.eq_ignore_ascii_case(self.word))
            && !self.follows(&["client", "shared", "with", "using"])
    }

    fn link(&self, rest: &'t str) -> Option<(Link, &'t str)> {
        let bare = skip_quotes(rest);
        let (sign, is_quoted) = (bare.trim_start(), bare.len() < rest.len());
        let is_flag = self.word.starts_with('-');
        if let Some(value) = value_field(rest) {
            return Some((Link::Assignment, value));
        }
        if let Some(value) =
            ["=>", ":=", "==", "=", "%3D", "%3d", "%3A"].iter().find_map(|it| sign.strip_prefix(it))
        {
            // In `a= b=c`, the first has no value.
            let is_empty = sign.len() == bare.len()
                && value.starts_with(' ')
                && ends_value("", value.trim_start());
            return (!is_empty).then(|| (Link::Assignment, value.trim_start()));
        }
        // The end of a path is no name, but a flag as Windows spells it is one.
        if self.before.ends_with('/') && !self.before.ends_with(" /") {
            return None;
        }
        if let Some(spaced) = sign.strip_prefix(':') {
            let value = spaced.trim_start();
            return Some(match invalid_value(value) {
                Some(value) => (Link::Assignment, value),
                None if value.len() == spaced.len() => (Link::Assignment, value),
                None => (Link::Colon, value),
            });
        }
        if let Some(value) = sign.strip_prefix(',').map(str::trim_start) {
            let is_pair = is_quoted
                && (is_flag || self.secrecy == Secrecy::Password || self.before.ends_with("('"));
            return (is_pair && value.trim_start_matches('\\').starts_with(QUOTES))
                .then_some((Link::Flag, value));
        }
        let is_spaced = sign.len() < bare.len();
        is_spaced.then_some((if is_flag && !is_quoted { Link::Flag } else { Link::Sentence }, sign))
    }

    /// Whether a whole value is harmless under this name.
    fn may_have(&self, value: &str, link: Link) -> bool {
        let is_mixed = forms::has_upper_case(value) && forms::has_digit(value);
        let is_map_key = self.secrecy == Secrecy::Key
            && value.chars().all(|c| is_in_name(c) || c == '/')
            && (!is_mixed || value.starts_with("0x"))
            && (OPEN_KEYS.has(self.previous_word())
                || link == Link::Sentence
                || value.contains(['_', '-', '.', '/'])
                || (forms::has_upper_case(value) && !forms::is_word(value)));
        let is_resource = self.is_a_resource()
            && forms::is_identifier(value)
            && (link == Link::Sentence || value.contains('/'));
        // A parser's tokens are its own.
        let is_syntax = self.word == "token" && self.follows(&["unexpected"]);
        let is_count = value.len() <= 2 && forms::is_number(value);
        is_count
            || forms::is_switch(value)
            || forms::is_system_path(value)
            || is_map_key
            || is_resource
            || is_syntax
    }

    /// After `token: ` comes a secret, or the next error of a Go chain.
    fn is_followed_by_error(&self, value: &str) -> bool {
        let value = first(value, LOOK_BYTES);
        let word = first_word(value).trim_end_matches(':');
        if SHELL_ERRORS.iter().any(|error| first(value, error.len()).eq_ignore_ascii_case(error)) {
            return true;
        }
        if self.secrecy == Secrecy::Password {
            let is_verdict =
                FAILURES.has(word) || value.split(' ').nth(1).is_some_and(|it| FAILURES.has(it));
            return begins_as_error(value) && (self.is_what_failed() || is_verdict);
        }
        let is_name = !forms::has_digit(word) && word.chars().all(is_in_name);
        // AWS begins an error with its code, such as `ExpiredToken: `.
        let is_code = is_name
            && !forms::is_word(word)
            && value[word.len()..].starts_with(": ")
            && reports_failure(value);
        begins_as_error(value)
            || is_code
            || (is_name
                && self.is_what_failed()
                && (reports_failure(value) || value[word.len()..].starts_with(": ")))
    }

    /// In a sentence, such as `the password for ci is x`, only a word that stands out is a value.
    fn value_in_sentence(&self, text: &'t str) -> Option<&'t str> {
        let mut words = first(text, LOOK_BYTES).split(' ');
        let mut word = words.next()?;
        let mut is_announced = self.follows(&["with", "using"]);
        if word == "for" || word == "of" {
            let mut subject = words.by_ref().take(3);
            subject.find(|word| word.ends_with(':') || matches!(*word, "is" | "to"))?;
            word = words.next()?;
        }
        while ["is", "was", "set", "changed", "to", "by", "BY", "now", "value", "->"]
            .contains(&word.trim_end_matches(':'))
        {
            (word, is_announced) = (words.next()?, word != "was");
        }
        let value = &text[before(text, word).len()..];
        // Within another error's quotes, the name's own do not show where it ends.
        if self.is_a_resource()
            && forms::is_identifier(word.trim_matches(PUNCTUATION))
            && value[word.len()..].starts_with(" not found")
        {
            return None;
        }
        if let Some(quoted) = quoting::quoted(value) {
            return (!self.may_have(quoted.inner, Link::Sentence)).then_some(quoted.inner);
        }
        if let Some(tuple) = value.strip_prefix("('") {
            return tuple.split("')").next();
        }
        let bare = word.trim_matches(PUNCTUATION);
        let is_password = self.secrecy == Secrecy::Password && forms::is_word(self.word);
        let is_secret = if forms::is_word(bare) {
            let is_last =
                words.next().is_none_or(|next| FAILURES.has(next.trim_matches(PUNCTUATION)));
            let is_known = ERROR_OPENERS.has(bare)
                || FAILURES.has(bare)
                || ARGUMENTS.has(bare)
                || bare.ends_with("ed");
            is_password && !is_known && is_last && (is_announced || self.before.contains(" login "))
        } else {
            let is_joined =
                forms::is_identifier(bare) && bare.contains(['-', '_', '/']) && !is_password;
            let is_small = bare.len() < 6;
            let is_odd = forms::has_digit(bare)
                || bare.contains(['!', '@', '#', '$', '%', '^', '&', '*'])
                || bare.ends_with('=')
                || ["Bearer", "Basic"].contains(&self.word);
            let is_field = bare.trim_end_matches('=').contains('=');
            is_odd
                && !(is_joined
                    || is_small
                    || is_field
                    || forms::is_place(bare)
                    || self.may_have(bare, Link::Sentence))
        };
        is_secret.then(|| first_word(value).trim_end_matches(['.', ',', ':', ';']))
    }

    fn value(&self, rest: &'t str) -> Option<&'t str> {
        if self.before.ends_with('<')
            && let Some(content) = rest.strip_prefix('>')
        {
            return content
                .split("</")
                .next()
                .filter(|_| first(content, LOOK_BYTES).contains("</"));
        }
        let (link, text) = self.link(rest)?;
        if link == Link::Sentence {
            return self.value_in_sentence(text);
        }
        let word = first_word(first(text, LOOK_BYTES));
        // Python's and bash's strings can have a letter or a dollar before their quote.
        let unprefixed =
            text.strip_prefix(['b', 'u', '$']).filter(|it| it.starts_with('\'')).unwrap_or(text);
        if let Some(quoted) = quoting::quoted(unprefixed) {
            // In `key="Password" value="x"`, the first is only a name.
            let quoted = value_field(quoted.rest)
                .filter(|_| {
                    self.secrecy == Secrecy::Key && telling::secrecy(quoted.inner).is_some()
                })
                .and_then(quoting::quoted)
                .unwrap_or(quoted);
            return (!self.may_have(quoted.inner, link)).then_some(quoted.inner);
        }
        let alone = word.split([',', ';']).next().filter(|it| forms::is_switch(it)).unwrap_or(word);
        let is_prose = match link {
            Link::Colon => self.is_followed_by_error(text),
            Link::Flag => {
                let is_next_flag = word
                    .strip_prefix("--")
                    .is_some_and(|it| forms::is_identifier(it.split('=').next().unwrap_or(it)));
                is_next_flag || AFTER_A_FLAGS_NAME.contains(&word)
            }
            _ => false,
        };
        // A passphrase can begin with a word such as `no`.
        let more = text[word.len()..].trim_start();
        let goes_on = word.chars().all(char::is_alphanumeric)
            && self.secrecy != Secrecy::Key
            && !more.is_empty()
            && !ends_value(word, more);
        if is_prose || (self.may_have(alone.trim_end_matches(PUNCTUATION), link) && !goes_on) {
            return None;
        }
        let bare = self.before.trim_end_matches(QUOTES);
        if bare.len() + 1 == self.before.len() && !rest.starts_with(['\\', '"', '\'', '`']) {
            // The name and the value are within one pair of quotes.
            let depth = bare.len() - bare.trim_end_matches('\\').len();
            return Some(
                quoting::until_quote(text, self.before.as_bytes()[bare.len()], depth).inner,
            );
        }
        if self.word.to_ascii_lowercase().ends_with("cookie") {
            return Some(text);
        }
        if word.contains(['"', '\'', ':'])
            && let Some(group) = quoting::bracketed(text.strip_prefix("map").unwrap_or(text))
        {
            return Some(group.inner);
        }
        Some(unquoted_value(text))
    }

    /// The value in Go's `invalid argument "x" for "--token" flag`.
    fn earlier_value(&self) -> Option<&'t str> {
        let lead = self.before.trim_end_matches(['"', '\\']).trim_end_matches("flag ");
        let lead = lead.strip_suffix("\" for ").filter(|_| self.word.starts_with('-'))?;
        ["argument ", "value "]
            .iter()
            .find_map(|word| Some(lead.split_once(word)?.1.trim_start_matches(['\\', '"'])))
    }
}

pub fn find<'t>(text: &'t str, masks: &mut Masks<'t>) {
    let mut done = 0;
    for sign in SIGNS.find_iter(text) {
        if sign.start() < done {
            continue;
        }
        let start = done + text[done..sign.start()].trim_end_matches(is_in_name).len();
        let rest = text[start..].trim_start_matches(is_in_name);
        done = text.len() - rest.len();
        let word = last(&text[start..done], MAX_NAME_BYTES);
        let Some(name) = Name::new(&text[..start], word).filter(|_| !word.ends_with('.')) else {
            continue;
        };
        if let Some(value) = name.earlier_value() {
            masks.hide_secret(value);
        } else if let Some(value) = name.value(rest) {
            masks.hide_secret(value);
            done = text.len() - after(text, value).len();
        }
    }
}
