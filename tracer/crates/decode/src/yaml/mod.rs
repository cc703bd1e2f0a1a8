//! YAML and JSON as a kubelet reads them, with line numbers and in bounded memory.

mod builder;
mod dialect;
mod libyaml;
mod scalar;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, rc::Rc};

use events::{Effect, Problem};

/// A value, and the line on which it starts. Aliases share their anchor's value.
#[derive(Clone, Debug)]
pub struct Item {
    pub line: Option<u32>,
    pub value: Rc<Value>,
}

#[derive(Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Item>),
    /// In the file's order, repeats included; the last one counts.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// Absent too for a key that `<<` merged in.
    pub line: Option<u32>,
    pub node: Item,
}

impl Item {
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &*self.value { entries } else { &[] }
    }

    /// Of a repeated key, only the last.
    pub fn last_entries(&self) -> impl Iterator<Item = &Entry> {
        let mut seen = std::collections::HashSet::new();
        self.entries().iter().rev().filter(move |entry| seen.insert(&entry.key))
    }

    pub fn items(&self) -> &[Item] {
        if let Value::List(items) = &*self.value { items } else { &[] }
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }

    /// The field's value, null included. Keys are case-sensitive.
    pub fn field(&self, key: &str) -> Option<&Item> {
        self.entries().iter().rfind(|entry| entry.key == key).map(|entry| &entry.node)
    }

    /// The value at a dotted path, unless it is null.
    pub fn get(&self, path: &str) -> Option<&Item> {
        path.split('.').try_fold(self, Item::field).filter(|node| !node.is_null())
    }

    pub fn list(&self, path: &str) -> &[Item] {
        self.get(path).map_or(&[], Item::items)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &*self.value { Some(text) } else { None }
    }

    /// The text at `path`, unless it is empty: Go cannot tell that from absent.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_text().filter(|text| !text.is_empty())
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Value::Integer(number) = *self.value { Some(number) } else { None }
    }

    pub fn is_true(&self, path: &str) -> bool {
        self.get(path).is_some_and(|node| matches!(*node.value, Value::Bool(true)))
    }

    /// Feeds `sink` a spelling that comments, layout and the order of keys do not change.
    pub fn canonical(&self, sink: &mut impl FnMut(&[u8])) {
        match &*self.value {
            Value::List(items) => {
                sink(b"[");
                items.iter().for_each(|item| item.canonical(sink));
                sink(b"]");
            }
            Value::Map(entries) => {
                let sorted: std::collections::BTreeMap<_, _> =
                    entries.iter().map(|entry| (&entry.key, &entry.node)).collect();
                sink(b"{");
                for (key, node) in sorted {
                    sink(format!("{key:?}").as_bytes());
                    node.canonical(sink);
                }
                sink(b"}");
            }
            scalar => sink(format!("{scalar:?}").as_bytes()),
        }
    }
}

pub struct Document {
    pub root: Item,
    /// Where a second document starts. The kubelet reads only the first.
    pub second_line: Option<u32>,
}

/// Parses the first document in `bytes`, which came from `file`.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Document, Problem> {
    if bytes.is_empty() {
        return Err(Problem::new(file, None, Effect::Empty, "it is empty"));
    }
    let refuse = |line, message: String| Problem::new(file, line, Effect::Refused, message);
    // Kubernetes takes whatever starts with a brace for JSON, and does not try YAML after it.
    if bytes.trim_ascii_start().starts_with(b"{") {
        let text = events::text_of(bytes);
        if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&text) {
            let reason = error.to_string();
            let reason = reason.split(" at line").next().unwrap_or_default();
            let message =
                format!("it starts with a brace, so it must be JSON, but is not: {reason}");
            return Err(refuse(u32::try_from(error.line()).ok(), message));
        }
        return builder::json(file, &text);
    }
    let text = decode(bytes).map_err(|valid| {
        refuse(line_at(&bytes[..valid]), "it is not UTF-8; save it in that encoding".to_owned())
    })?;
    let is_forbidden = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    if let Some(at) = text.find(is_forbidden) {
        return Err(refuse(
            line_at(text[..at].as_bytes()),
            "YAML allows no control characters".to_owned(),
        ));
    }
    builder::yaml(file, &text)
}

fn line_at(before: &[u8]) -> Option<u32> {
    u32::try_from(memchr::memchr_iter(b'\n', before).count() + 1).ok()
}

/// The encodings that go-yaml detects. The error is the length that was valid.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Cow::Owned).map_err(|_| 0)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map(|text| text.strip_prefix('\u{feff}').unwrap_or(text).into())
            .map_err(|error| error.valid_up_to()),
    }
}
