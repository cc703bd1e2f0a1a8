//! Checks a manifest or a config against the fields that the kubelet knows.

mod config;
mod fields;
mod formats;
mod pod;
#[cfg(test)]
mod tests;

mod values;

pub use self::{
    config::{validate as validate_config, validate_values as validate_config_values},
    pod::validate as validate_pod,
};
use events::{Effect, Problem};

use super::yaml::{self, Item};

pub const MAX_PROBLEMS: usize = 20;

pub struct Type {
    pub api_version: &'static str,
    pub kind: &'static str,
}

pub const POD: Type = Type { api_version: "v1", kind: "Pod" };
pub const CONFIG: Type =
    Type { api_version: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" };

/// The kubelet finds these two keys whatever their case, and no others.
pub fn type_field<'n>(root: &'n Item, key: &str) -> Option<&'n Item> {
    root.entries()
        .iter()
        .rfind(|entry| entry.key.eq_ignore_ascii_case(key))
        .map(|entry| &entry.node)
}

/// The document, unless the kubelet would refuse it, and all that is wrong with it, the gravest first.
pub fn read(file: &str, bytes: &[u8], expected: &Type) -> (Option<Item>, Vec<Problem>) {
    let document = match yaml::parse(file, bytes) {
        Ok(document) => document,
        Err(problem) => return (None, vec![problem]),
    };
    let root = document.root;
    let keys = [("kind", expected.kind), ("apiVersion", expected.api_version)];
    let mut problems: Vec<Problem> = keys
        .into_iter()
        .find_map(|(key, wanted)| wrong_type(file, &root, key, wanted))
        .into_iter()
        .collect();
    if problems.is_empty() {
        problems = fields::check(file, &root, expected.kind);
    }
    if let Some(line) = document.second_line {
        problems.push(Problem::new(
            file,
            Some(line),
            Effect::Ignored,
            "the kubelet reads only the first document; give each its own file",
        ));
    }
    problems.sort_by_key(|problem| {
        (problem.effect != Effect::Refused, problem.effect == Effect::Unknown)
    });
    problems.truncate(MAX_PROBLEMS);
    (
        Some(root).filter(|_| problems.iter().all(|problem| problem.effect != Effect::Refused)),
        problems,
    )
}

fn wrong_type(file: &str, root: &Item, key: &str, wanted: &str) -> Option<Problem> {
    let refuse = |line, message: String| Some(Problem::new(file, line, Effect::Refused, message));
    let is_quotable = |text: &&str| {
        text.len() <= 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
    };
    let Some(node) = type_field(root, key) else {
        let near = root.entries().iter().find(|entry| fields::is_near(&entry.key, key));
        return match near {
            Some(entry) => refuse(
                entry.line,
                format!("it has no {key}; did you mean \"{key}\" for \"{}\"?", entry.key),
            ),
            None => refuse(root.line, format!("it has no {key}, which must be {wanted}")),
        };
    };
    match node.as_text() {
        Some(text) if text == wanted => None,
        text => refuse(
            node.line,
            format!(
                "its {key} is \"{}\", and the kubelet takes only {wanted} here",
                text.filter(is_quotable).unwrap_or("...")
            ),
        ),
    }
}
