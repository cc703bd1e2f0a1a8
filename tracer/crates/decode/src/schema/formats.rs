//! The rules of values.txt.

use crate::{duration, quantity, yaml::Value};

pub const QUANTITY: &str = "a quantity such as 500m, 512Mi or 2G";
const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];
const DOWNWARD: [&str; 13] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels",
    "metadata.annotations",
    "spec.nodeName",
    "spec.host",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
    "status.phase",
];

/// Of these characters, and beginning and ending with a letter or a digit.
fn is_word(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(is_allowed)
}

fn is_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_qualified(text: &str) -> bool {
    text.split_once('/').map_or_else(
        || is_label_value(text),
        |(prefix, name)| is_subdomain(prefix) && is_label_value(name),
    )
}

fn is_port_name(text: &str) -> bool {
    text.len() <= 15 && is_label(text) && text.contains(char::is_alphabetic) && !text.contains("--")
}

fn goes_forward(path: &str) -> bool {
    path.split('/').all(|part| part != "..")
}

/// Go reads an address's numbers with leading zeros too.
fn is_address(text: &str) -> bool {
    let parts =
        text.split('.').map(|part| part.parse::<u8>().ok().filter(|_| !part.starts_with('+')));
    text.parse::<std::net::IpAddr>().is_ok()
        || parts.collect::<Option<Vec<_>>>().is_some_and(|parts| parts.len() == 4)
}

fn is_cpu_list(text: &str) -> bool {
    text.split(',').all(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse::<u32>(), last.parse::<u32>()), (Ok(first), Ok(last)) if first <= last)
    })
}

fn percent(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.trim_end_matches('%').parse().ok()
}

/// Go's form of it, which is the strictest.
pub fn is_rfc_3339(text: &str) -> bool {
    let is_at = |at: usize, byte: u8| text.as_bytes().get(at) == Some(&byte);
    is_at(10, b'T')
        && is_at(16, b':')
        && (text.ends_with('Z') || is_at(text.len() - 3, b':'))
        && text.parse::<jiff::Timestamp>().is_ok()
}

pub fn amount(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        Value::Text(text) => quantity::parse(text.trim_matches(' ')),
        _ => None,
    }
}

/// What the value would have to be, if it breaks the rule. No answer quotes the value.
pub fn unmet(rule: &str, value: &Value) -> Option<String> {
    let (text, integer) = match value {
        Value::Text(text) => (&**text, None),
        Value::Integer(number) => ("", Some(*number)),
        _ => ("", None),
    };
    if let Some((least, most)) = rule.split_once("..") {
        let range = least.parse().unwrap_or(i64::MIN)..=most.parse().unwrap_or(i64::MAX);
        let wanted = || {
            if most.is_empty() {
                format!("{least} or more")
            } else {
                format!("from {least} to {most}")
            }
        };
        return (!range.contains(&integer?)).then(wanted);
    }
    let (holds, wanted) = match rule {
        "label" => {
            (text.len() <= 63 && is_label(text), "1 to 63 lower-case letters, digits and dashes")
        }
        "subdomain" => (is_subdomain(text), "lower-case letters, digits, dashes and dots"),
        "label-value" => {
            (is_label_value(text), "at most 63 letters, digits, dashes, underscores and dots")
        }
        "qualified" => (is_qualified(text), "a name such as app or example.com/app"),
        "annotation" => {
            (is_qualified(&text.to_lowercase()), "a name such as app or example.com/app")
        }
        // The API server has come to take more, but a static pod is still held to this.
        "variable" => (
            text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                && !text.starts_with(|c: char| c.is_ascii_digit())
                && !text.starts_with("..")
                && text != ".",
            "letters, digits, dashes, dots and underscores, with no digit or .. first",
        ),
        "trimmed" => (text.trim() == text, "free of space at its ends"),
        "port-name" => (
            is_port_name(text),
            "at most 15 lower-case letters, digits and dashes, with a letter among them",
        ),
        "port" => (
            integer.map_or_else(|| is_port_name(text), |port| (1..=65535).contains(&port)),
            "from 1 to 65535 without quotes, or a port's name",
        ),
        "address" => (is_address(text), "an IP address"),
        "downward" => (
            DOWNWARD.contains(&text.split("['").next()?),
            "a field such as metadata.name or status.podIP",
        ),
        "forward" => (goes_forward(text), "a path without .."),
        "relative" => (goes_forward(text) && !text.starts_with('/'), "a relative path without .."),
        "absolute" => (goes_forward(text) && text.starts_with('/'), "an absolute path without .."),
        "resource" => (
            is_qualified(text)
                && (text.contains('/')
                    || text.starts_with("hugepages-")
                    || ["cpu", "memory", "ephemeral-storage"].contains(&text)),
            "cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain",
        ),
        "quantity" => (quantity::parse(text).is_some(), QUANTITY),
        "amount" => {
            (amount(value) >= Some(0.0), "a quantity such as 500m, 512Mi or 2G, and not negative")
        }
        "fraction" => {
            (amount(value).is_some_and(|it| it > 0.0 && it <= 1.0), "above 0, and at most 1")
        }
        "signal" => {
            (SIGNALS.contains(&text), "a signal such as memory.available or nodefs.available")
        }
        "threshold" => (
            percent(text)
                .map_or(quantity::parse(text) > Some(0.0), |it| (0.0..=100.0).contains(&it)),
            "a percentage, or a positive quantity such as 500Mi",
        ),
        "reclaim" => (
            percent(text).map_or(quantity::parse(text) >= Some(0.0), |it| it > 0.0),
            "a percentage, or a quantity such as 500Mi",
        ),
        "period" => (duration::parse(text) >= Some(0), "a duration such as 90s, and not negative"),
        "cpus" => (is_cpu_list(text), "a list of CPUs such as 0-1,4"),
        choices => {
            return (!choices.split('|').any(|choice| choice == text))
                .then(|| format!("one of {}", choices.replace('|', ", ")));
        }
    };
    (!holds).then(|| wanted.to_owned())
}
