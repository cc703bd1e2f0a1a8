//! The one way for text from the node to enter an event. docs/security.md says what can slip through.
//!
//! A command line keeps only what an allow-list names. Free text loses what has a secret's name or
//! shape. Each finder reads the text once, and looks only a bounded way ahead or back.

mod command;
mod embedded;
mod entropy;
mod forms;
mod known;
mod masks;
mod named;
mod quoting;
mod shapes;
mod shorten;
mod telling;
#[cfg(test)]
mod tests;
mod urls;
mod words;

use self::{known::Known, masks::Masks, shorten::shorten};

pub const MASK: &str = "***";
pub const MAX_CHARS: usize = 500;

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

/// Knows the names and shapes of secrets, and the exact values that it has been told of.
#[derive(Default)]
pub struct Scrubber {
    known: Known,
}

impl Scrubber {
    pub fn learn_secret(&mut self, secret: &str) {
        self.known.learn_secret(secret);
    }

    /// One variable of an environment.
    pub fn learn_variable(&mut self, name: &str, value: &str) {
        self.known.learn_variable(name, value);
    }

    /// `NAME=VALUE`, as /proc, systemd and the runtimes list them.
    pub fn learn_assignment(&mut self, entry: &str) {
        if let Some((name, value)) = entry.split_once('=') {
            self.learn_variable(name.trim(), value.trim().trim_matches(['"', '\'']));
        }
    }

    pub fn scrub(&self, text: &str) -> Scrubbed {
        Scrubbed(shorten(&self.mask(text)))
    }

    /// An error that may quote others. Its escapes show where each value ends, so they go last.
    pub fn scrub_nested(&self, text: &str) -> Scrubbed {
        Scrubbed(shorten(&self.mask(text).replace("\\\"", "\"")))
    }

    /// The text at its whole length, for a field that holds a name or a path.
    pub fn mask(&self, text: &str) -> String {
        let mut masks = self.masks_by_shape(text);
        let trace = embedded::trace(text);
        if let Some(line) = trace {
            command::find(&quoting::shell_words(line), &mut masks);
        }
        let prose = &text[..text.len() - trace.map_or(0, str::len)];
        embedded::find(prose, &mut masks);
        named::find(prose, &mut masks);
        urls::find(prose, &mut masks);
        masks.apply()
    }

    pub fn scrub_command<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Scrubbed {
        let words: Vec<&str> = words.into_iter().collect();
        let line = words.join(" ");
        let (mut slices, mut start) = (Vec::new(), 0);
        for word in words {
            slices.push(&line[start..start + word.len()]);
            start += word.len() + 1;
        }
        // A program that sets its own title has one word, with spaces in it.
        if let Some(title) = slices.first().filter(|word| word.contains(' ')) {
            slices.splice(..1, quoting::shell_words(title));
        }
        let mut masks = self.masks_by_shape(&line);
        command::find(&slices, &mut masks);
        Scrubbed(shorten(&masks.apply()))
    }

    fn masks_by_shape<'t>(&self, text: &'t str) -> Masks<'t> {
        let mut masks = Masks::new(text);
        self.known.find(text, &mut masks);
        shapes::find(text, &mut masks);
        entropy::find(text, &mut masks);
        masks
    }
}
