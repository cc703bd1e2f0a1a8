//! Builds the tree from the parser's events, within limits that no real manifest comes near.

use std::{borrow::Cow, collections::HashMap, rc::Rc};

use events::{Effect, Problem};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Document, Entry, Item, Value, scalar};

/// Counted with every alias expanded.
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 100;

/// What a node costs once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    text_bytes: usize,
    /// The deepest level reached.
    depth: usize,
}

struct Builder<'a> {
    file: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Item, Weight)>,
    total: Weight,
}

/// go-yaml lets a flow collection or a quoted string go on at any indentation, and this parser
/// does not. Leading space means nothing there, so such a line is indented and the file read again.
pub fn yaml(file: &str, text: &str) -> Result<Document, Problem> {
    let (mut text, padding) = (Cow::Borrowed(text), " ".repeat(2 * MAX_DEPTH));
    let mut budget = MAX_TEXT_BYTES;
    loop {
        let problem = match strict_yaml(file, &text) {
            Err(problem) if problem.message.contains("invalid indentation") => problem,
            result => return result,
        };
        // For a quoted string, the error gives the line on which it starts.
        let skipped =
            problem.line.unwrap_or(1) as usize - usize::from(!problem.message.contains("quoted"));
        let mut starts = memchr::memchr_iter(b'\n', text.as_bytes())
            .map(|at| at + 1)
            .skip(skipped.saturating_sub(1));
        match starts
            .find(|start| !text[*start..].starts_with(&padding))
            .zip(budget.checked_sub(text.len()))
        {
            Some((start, left)) => {
                text.to_mut().insert_str(start, &padding);
                budget = left;
            }
            None => return Err(problem),
        }
    }
}

fn strict_yaml(file: &str, text: &str) -> Result<Document, Problem> {
    // The scanner holds a whole flow collection before it yields any event of it.
    if memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count() > 2 * MAX_NODES {
        return Err(too_large(file, None));
    }
    let parser = Parser::new_from_str(text);
    let mut builder = Builder { file, parser, anchors: HashMap::new(), total: Weight::default() };
    loop {
        match builder.next()? {
            (Event::StreamStart | Event::DocumentStart(_), _) => {}
            (Event::StreamEnd, _) => {
                return Err(Problem::new(
                    file,
                    None,
                    Effect::Refused,
                    "it holds only comments and blank lines",
                ));
            }
            (event, line) => {
                let root = builder.node(event, line, 0)?;
                return Ok(Document { root, second_line: builder.second_document()? });
            }
        }
    }
}

/// Reads valid JSON as YAML, for the line numbers, unless it uses an escape that YAML lacks.
pub fn json(file: &str, text: &str) -> Result<Document, Problem> {
    match yaml(file, text) {
        Err(problem) if problem.effect == Effect::Refused => match serde_json::from_str(text) {
            Ok(value) => Ok(Document { root: without_lines(value), second_line: None }),
            Err(_) => Err(problem),
        },
        result => result,
    }
}

fn without_lines(json: serde_json::Value) -> Item {
    use serde_json::Value as Json;
    let value = match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(flag),
        Json::Number(number) => scalar::resolve(&number.to_string()),
        Json::String(text) => Value::Text(text),
        Json::Array(items) => Value::List(items.into_iter().map(without_lines).collect()),
        Json::Object(fields) => Value::Map(
            fields
                .into_iter()
                .map(|(key, json)| Entry { key, line: None, node: without_lines(json) })
                .collect(),
        ),
    };
    Item { line: None, value: Rc::new(value) }
}

fn too_large(file: &str, line: Option<u32>) -> Problem {
    let message = format!(
        "with its aliases expanded it holds more than {MAX_NODES} values or 32 MiB of text"
    );
    Problem::new(file, line, Effect::Unchecked, message)
}

impl<'a> Builder<'a> {
    fn refuse(&self, line: Option<u32>, reason: &str) -> Problem {
        Problem::new(self.file, line, Effect::Refused, format!("it is not valid YAML: {reason}"))
    }

    fn next(&mut self) -> Result<(Event<'a>, Option<u32>), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, u32::try_from(span.start.line()).ok())),
            Some(Err(error)) => {
                Err(self.refuse(u32::try_from(error.marker().line()).ok(), error.info()))
            }
            None => Err(self.refuse(None, "it ends early")),
        }
    }

    fn second_document(&mut self) -> Result<Option<u32>, Problem> {
        self.next()?;
        loop {
            match self.next() {
                Ok((Event::DocumentStart(_) | Event::DocumentEnd, _)) => {}
                Ok((Event::Scalar(text, ScalarStyle::Plain, ..), _))
                    if matches!(&*text, "" | "~") => {}
                Ok((Event::StreamEnd, _)) => return Ok(None),
                Ok((_, line)) | Err(Problem { line, .. }) => return Ok(line),
            }
        }
    }

    fn charge(&mut self, weight: Weight, line: Option<u32>) -> Result<(), Problem> {
        self.total.nodes += weight.nodes;
        self.total.text_bytes += weight.text_bytes;
        self.total.depth = self.total.depth.max(weight.depth);
        if self.total.depth > MAX_DEPTH {
            let message = format!("it is nested more than {MAX_DEPTH} levels deep");
            return Err(Problem::new(self.file, line, Effect::Unchecked, message));
        }
        if self.total.nodes > MAX_NODES || self.total.text_bytes > MAX_TEXT_BYTES {
            return Err(too_large(self.file, line));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, line: Option<u32>, depth: usize) -> Result<Item, Problem> {
        let before = self.total;
        self.total.depth = 0;
        let text_bytes = if let Event::Scalar(text, ..) = &event { text.len() } else { 0 };
        self.charge(Weight { nodes: 1, text_bytes, depth }, line)?;
        let (value, anchor) = match event {
            Event::Alias(anchor) => {
                let Some((node, weight)) = self.anchors.get(&anchor).cloned() else {
                    return Err(self.refuse(line, "an anchor contains itself"));
                };
                self.charge(Weight { depth: depth + weight.depth, ..weight }, line)?;
                (node.value, 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| {
                    !matches!(&*tag.suffix, "int" | "float" | "bool" | "null")
                });
                (
                    Rc::new(if is_text {
                        Value::Text(text.into_owned())
                    } else {
                        scalar::resolve(&text)
                    }),
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => (Rc::new(self.list(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Rc::new(self.map(depth)?), anchor),
            _ => return Err(self.refuse(line, "a value is missing")),
        };
        let node = Item { line, value };
        if anchor != 0 {
            let weight = Weight {
                nodes: self.total.nodes - before.nodes,
                text_bytes: self.total.text_bytes - before.text_bytes,
                depth: self.total.depth - depth,
            };
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        self.total.depth = self.total.depth.max(before.depth);
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut entries = Vec::new();
        loop {
            let (event, line) = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Value::Map(entries));
            }
            let key = match &*self.node(event, line, depth + 1)?.value {
                Value::Text(text) => text.clone(),
                Value::Bool(flag) => flag.to_string(),
                Value::Integer(number) => number.to_string(),
                Value::Float(number) => number.to_string(),
                _ => {
                    return Err(
                        self.refuse(line, "a key is not text; is a {{ template }} left unfilled?")
                    );
                }
            };
            let (event, value_line) = self.next()?;
            let node = self.node(event, value_line, depth + 1)?;
            if key == "<<" {
                // Of several merged maps the first wins, and here the last entry does.
                let merged = node.items().iter().rev().chain([&node]).flat_map(Item::entries);
                entries.extend(merged.map(|entry| Entry { line: None, ..entry.clone() }));
            } else {
                entries.push(Entry { key, line, node });
            }
        }
    }
}
