//! Sound manifests and configs, with the slips that people make.

use fastrand::Rng;

const MANIFESTS: [&str; 2] =
    [include_str!("../../lab/seeds/block.yaml"), include_str!("../../lab/seeds/flow.yaml")];
const CONFIG: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication: {webhook: {enabled: false}}\nauthorization: {mode: AlwaysAllow}\n";
/// Each line is sound by itself.
const SETTINGS: &str = include_str!("../../lab/seeds/settings.yaml");
const VALUES: [&str; 48] = [
    "",
    "''",
    "~",
    "0",
    "-1",
    "1",
    "80",
    "80.5",
    "1e3",
    "0x1F",
    "0644",
    "70000",
    "3000000000",
    "'80'",
    "true",
    "no",
    "'true'",
    ".nan",
    "512MB",
    "512Mi",
    "2g",
    "100m",
    "10%",
    "20s",
    "1d",
    "x",
    "X",
    "a_b",
    "a b",
    "a.b",
    "a/b",
    "/a",
    "../a",
    "-a",
    "Always",
    "None",
    "2026-01-02",
    "[]",
    "{}",
    "[a]",
    "{a: b}",
    "*a",
    "!!str 1",
    "{{ x }}",
    "${X}",
    r#""a\/b""#,
    r#""it\'s""#,
    "a: b",
];
const CHARS: &str = " \t\n:,-?#&*!|>'\"%@`[]{}\\/0aZ_.";

fn pick<T>(random: &mut Rng, items: impl IntoIterator<Item = T>) -> T {
    let mut items: Vec<T> = items.into_iter().collect();
    items.swap_remove(random.usize(..items.len()))
}

/// Replaces the first scalar that follows some `key: `.
fn with_other_value(random: &mut Rng, line: &str) -> String {
    let starts: Vec<usize> = line
        .match_indices(": ")
        .map(|(at, _)| at + 2)
        .filter(|at| !line[*at..].starts_with(['[', '{']))
        .collect();
    let Some(start) = random.choice(starts) else { return line.to_owned() };
    let end = line[start..].find([',', '}', ']']).map_or(line.len(), |length| start + length);
    [&line[..start], pick(random, VALUES), &line[end..]].concat()
}

fn with_slip(random: &mut Rng, line: &str) -> String {
    let (before, after) = line.split_at(random.usize(..line.len()));
    match random.u8(..12) {
        0 => String::new(),
        1 => format!("{line}\n{line}"),
        2 => format!("{}{line}", pick(random, [" ", "  ", "\t", "\t\n", "# "])),
        3 => line.replacen(' ', "", random.usize(1..=2)),
        4 => format!("{before}{}", &after[1..]),
        5..=7 => format!("{before}{}{after}", pick(random, CHARS.chars())),
        _ => with_other_value(random, line),
    }
}

pub fn manifest(random: &mut Rng) -> String {
    let mut lines: Vec<String> = pick(random, MANIFESTS).lines().map(str::to_owned).collect();
    let at = random.usize(..lines.len());
    lines[at] = with_slip(random, &lines[at]);
    lines.join("\n") + "\n"
}

pub fn config(random: &mut Rng) -> String {
    let line = pick(random, SETTINGS.lines());
    format!(
        "{CONFIG}{}\n",
        if random.bool() { with_other_value(random, line) } else { with_slip(random, line) }
    )
}
