//! Holds each value of a well-typed document to the rules of values.txt, and collects what its callers find besides.

use std::{collections::HashMap, sync::LazyLock};

use events::{Effect, Problem};

use super::{
    fields::{self, Fields, MAX_FOUND, TYPES, join},
    formats,
};
use crate::yaml::{Item, Value};

static RULES: LazyLock<HashMap<&str, Fields>> =
    LazyLock::new(|| fields::table(include_str!("values.txt")));

/// In these, even empty text is parsed.
const NEVER_EMPTY: [&str; 5] = ["amount", "threshold", "reclaim", "period", "port"];

pub struct Findings<'f> {
    file: &'f str,
    pub problems: Vec<Problem>,
}

impl<'f> Findings<'f> {
    pub fn of(file: &'f str, root: &Item, kind: &str) -> Self {
        let mut found = Self { file, problems: Vec::new() };
        found.object(root, kind, "");
        found
    }

    pub fn report(&mut self, line: Option<u32>, effect: Effect, message: String) {
        if self.problems.len() < MAX_FOUND {
            self.problems.push(Problem::new(self.file, line, effect, message));
        }
    }

    /// At the line of the field, or of what should have held it.
    pub fn refuse(&mut self, near: &Item, field: &str, message: impl Into<String>) {
        self.report(near.get(field).unwrap_or(near).line, Effect::Refused, message.into());
    }

    fn hold(&mut self, rule: &str, value: &Value, line: Option<u32>, subject: &str) {
        if let Some(wanted) = formats::unmet(rule, value) {
            self.report(line, Effect::Refused, format!("{subject} must be {wanted}"));
        }
    }

    fn field(&mut self, object: &Item, (field, rule): (&str, &str), path: &str) {
        if let Some(map) = field.strip_suffix(".key") {
            for entry in object.get(map).map_or(&[][..], Item::entries) {
                self.hold(
                    rule,
                    &Value::Text(entry.key.clone()),
                    entry.line,
                    &format!("a key in {}", join(path, map)),
                );
            }
            return;
        }
        let (node, path) = (object.get(field), join(path, field));
        if rule == "required" {
            let is_empty = |node: &Item| {
                node.as_text() == Some("")
                    || matches!(&*node.value, Value::List(items) if items.is_empty())
            };
            if node.is_none_or(is_empty) {
                self.refuse(object, field, format!("{path} is required"));
            }
            return;
        }
        let Some(node) = node else { return };
        let values: Vec<(&Item, String)> = match &*node.value {
            Value::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (item, format!("{path}[{index}]")))
                .collect(),
            Value::Map(_) => node
                .last_entries()
                .map(|entry| (&entry.node, format!("a value in {path}")))
                .collect(),
            _ => vec![(node, path)],
        };
        for (item, subject) in values {
            if !item.is_null() && (item.as_text() != Some("") || NEVER_EMPTY.contains(&rule)) {
                self.hold(rule, &item.value, item.line, &subject);
            }
        }
    }

    fn object(&mut self, object: &Item, kind: &str, path: &str) {
        RULES.get(kind).into_iter().flatten().for_each(|rule| self.field(object, *rule, path));
        for (field, inner) in TYPES.get(kind).into_iter().flatten() {
            let name = inner.trim_matches(['[', ']']);
            let Some(node) = object.get(field).filter(|_| TYPES.contains_key(name)) else {
                continue;
            };
            if name == *inner {
                self.object(node, name, &join(path, field));
            }
            for (index, item) in node.items().iter().enumerate() {
                self.object(item, name, &format!("{}[{index}]", join(path, field)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_about_a_field_that_exists() {
        for (kind, (field, _)) in
            RULES.iter().flat_map(|(kind, rules)| rules.iter().map(move |rule| (kind, rule)))
        {
            assert!(
                TYPES[kind].iter().any(|(name, _)| *name == field.trim_end_matches(".key")),
                "{kind}.{field}"
            );
        }
    }
}
