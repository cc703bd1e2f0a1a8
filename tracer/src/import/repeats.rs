//! A node that has been up for months says the same few things millions of times.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, fast::FixedState};

/// A line that has come this often is thinned out from then on.
const FULL: u32 = 2000;
/// The gap between those that are kept then doubles, up to this.
const MAX_GAP: u32 = 1 << 14;
const MAX_KINDS: usize = 1 << 18;
const WORDS: usize = 4;
/// A kubelet's start this many lines after the last fresh start is one too. A crash loop's are closer.
const LINES_BETWEEN_STARTS: u64 = 200_000;

#[derive(Default)]
pub struct Repeats {
    counts: HashMap<u64, u32>,
    lines: u64,
}

/// Equal for lines that differ only in their names and numbers.
fn kind(tag: &str, message: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    tag.hash(&mut hasher);
    let words = message.as_bytes().split(|byte| *byte == b' ').take(4 * WORDS);
    let is_telling = |word: &&[u8]| word.ends_with(b"]") || !word.iter().any(u8::is_ascii_digit);
    words
        .filter(|word| !word.is_empty())
        .filter(is_telling)
        .take(WORDS)
        .for_each(|word| hasher.write(word));
    hasher.finish()
}

impl Repeats {
    pub fn is_worn(&mut self, tag: &str, message: &str) -> bool {
        if self.counts.len() > MAX_KINDS {
            self.counts.retain(|_, count| *count > FULL / 10);
        }
        self.lines += 1;
        let count = self.counts.entry(kind(tag, message)).or_default();
        *count = *count % (1 << 30) + 1;
        *count > FULL && !count.is_multiple_of((count.next_power_of_two() / 16).min(MAX_GAP))
    }

    /// What a new start says is news again.
    pub fn note_start(&mut self) {
        if self.lines >= LINES_BETWEEN_STARTS {
            *self = Self::default();
        }
    }
}
