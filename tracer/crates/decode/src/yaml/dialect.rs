//! Where go-yaml and today's libyaml have parted. go-yaml takes `"\'"` and `[a:]`, and refuses `"\/"` and `[a?b]`.
//!
//! The characters in question are hidden from libyaml behind Unicode's noncharacters, and judged once it is
//! known what kind of scalar they are in.

use super::libyaml::Style;

const BEFORE_QUOTE: char = '\u{fdd0}';
const BEFORE_SLASH: char = '\u{fdd1}';
const COLON: char = '\u{fdd2}';

pub fn hide(text: &str) -> String {
    let (mut hidden, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        let is_in_a_word =
            || hidden.ends_with(|last: char| !last.is_whitespace() && !"\"',[]{}".contains(last));
        let shown = match (c, chars.peek()) {
            ('\\', Some('\'')) => BEFORE_QUOTE,
            ('\\', Some('/')) => BEFORE_SLASH,
            (':', Some(',' | '[' | ']' | '{' | '}')) if is_in_a_word() => COLON,
            _ => c,
        };
        hidden.push(shown);
        hidden.extend(chars.next_if(|next| c == '\\' && *next == '\\'));
    }
    hidden
}

/// The scalar as go-yaml reads it, or why it does not.
pub fn reveal(text: &str, style: Style, is_in_flow: bool) -> Result<String, &'static str> {
    let is_escaping = style == Style::DoubleQuoted;
    if is_escaping && text.contains(BEFORE_SLASH) {
        return Err(r"\/ is no escape; write a plain /");
    }
    if style == Style::Plain && is_in_flow && text.contains('?') {
        return Err("within brackets, a word with a ? needs quotes");
    }
    let original = |c| match c {
        BEFORE_QUOTE if is_escaping => None,
        BEFORE_QUOTE | BEFORE_SLASH => Some('\\'),
        COLON => Some(':'),
        other => Some(other),
    };
    Ok(text.chars().filter_map(original).collect())
}
