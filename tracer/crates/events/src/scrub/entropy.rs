//! Finds strings that no person made up.

use super::MASK;

/// How many random characters in a row are masked.
pub const IN_TEXT: usize = 16;
pub const IN_COMMAND: usize = 8;

const JOINERS: [char; 4] = ['/', '+', '_', '-'];

/// Words are long stretches of one case, with vowels in them. Random text keeps changing its kind.
fn is_random(part: &str) -> bool {
    let bytes = part.as_bytes();
    let begins_chunk = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let chunks = 1 + bytes.windows(2).filter(begins_chunk).count();
    let letters = bytes.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    let vowels = bytes.iter().filter(|byte| b"aeiouy".contains(&byte.to_ascii_lowercase())).count();
    let is_hex = bytes.len() >= 20 && bytes.iter().all(u8::is_ascii_hexdigit);
    let is_unbroken = chunks == 1 && letters >= 28;
    let is_choppy = chunks >= 3 && bytes.len() < 4 * chunks;
    is_hex
        || is_unbroken
        || (letters >= if chunks > 1 { 8 } else { 12 } && vowels * 4 < letters)
        || (is_choppy && (vowels * 3 <= letters || bytes.iter().any(u8::is_ascii_digit)))
}

/// A piece of a secret that happens to read as a word is still a piece of it, so short ones do not
/// break a row.
fn mask_token(token: &str, least: usize, out: &mut String) {
    let parts: Vec<&str> = token.split_inclusive(JOINERS).collect();
    let is_odd = |part: &str| is_random(part.trim_end_matches(JOINERS));
    let is_word = |part: &str| {
        let bare = part.trim_end_matches(JOINERS);
        bare.len() >= 3 && !is_odd(part) && bare.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    for row in parts.chunk_by(|a, b| is_word(a) == is_word(b)) {
        let random: usize = row
            .iter()
            .filter(|part| is_odd(part))
            .map(|part| part.trim_end_matches(JOINERS).len())
            .sum();
        let text = row.concat();
        if random >= least {
            let joiners = |text: &str, bare: &str| text.len() - bare.len();
            out.extend([
                &text[..joiners(&text, text.trim_start_matches(JOINERS))],
                MASK,
                &text[text.trim_end_matches(JOINERS).len()..],
            ]);
        } else {
            out.push_str(&text);
        }
    }
}

/// `8-4-4-4-12`. Disks and pods go by these.
fn is_in_a_name(token: &str) -> bool {
    let lengths: Vec<usize> = token.split(JOINERS).map(str::len).collect();
    lengths.len() > 5
        && lengths.windows(5).any(|five| five == [8, 4, 4, 4, 12])
        && lengths.iter().all(|length| *length < 20)
}

pub fn mask(text: &str, least: usize) -> String {
    let belongs = |c: char| c.is_ascii_alphanumeric() || JOINERS.contains(&c);
    let mut out = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c| !belongs(c)) {
        let token = piece.trim_end_matches(|c| !belongs(c));
        if token.len() < least || is_in_a_name(token) {
            out.push_str(token);
        } else if token.len() >= 2 * IN_TEXT && token.contains('+') {
            // Base64: no name or path is this long and has a plus in it.
            out.push_str(MASK);
        } else {
            mask_token(token, least, &mut out);
        }
        out.push_str(&piece[token.len()..]);
    }
    out
}
