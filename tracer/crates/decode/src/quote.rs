//! Picks the lines of one party's log that can state a cause, and folds their repeats.

use events::{LogLine, Nanos, Party, Quote, SECOND, Tone, Topic, scrub::Scrubber};
use foldhash::HashMap;

use crate::log::Line;

/// A party may say this many new things at once, and then one each `REFILL`.
const BURST: Nanos = 100;
const REFILL: Nanos = SECOND;
/// Last words get this much beyond that.
const RESERVE: Nanos = 20;
const MAX_REMEMBERED: usize = 512;
const KEY_CHARS: usize = 300;
/// A repeat after this long is quoted whatever its count, to show that the trouble goes on.
const REMINDER: Nanos = 10 * SECOND;
/// A routine line of a structured log tells something only when it keeps coming.
const ROUTINE_REPEATS: u32 = 4;
const MAX_FIELD_CHARS: usize = 120;

/// How a line with no level shows that it is an error.
const ERROR_WORDS: [&str; 22] = [
    "error",
    "fail",
    "cannot",
    "can't",
    "could not",
    "couldn't",
    "unable",
    "denied",
    "no such",
    "not found",
    "invalid",
    "refused",
    "timed out",
    "timeout",
    "unknown",
    "not permitted",
    "no space",
    "read-only",
    "missing",
    "unreachable",
    "killed",
    "not supported",
];
const FATAL_STARTS: [&str; 5] = ["panic: ", "fatal", "error: ", "e: ", "exec "];
/// Fields that say nothing of a cause.
const DULL_FIELDS: [&str; 15] = [
    "level",
    "caller",
    "time",
    "ts",
    "logger",
    "stacktrace",
    "pod",
    "podUID",
    "podNamespace",
    "podName",
    "node",
    "namespace",
    "id",
    "containerID",
    "interval",
];
const RPC_WRAPPER: &str = "rpc error: code = Unknown desc = ";

struct Repeats {
    count: u32,
    since_ns: Nanos,
    quoted_ns: Nanos,
}

pub struct Quoter {
    party: Party,
    said: HashMap<String, Repeats>,
    /// When its allowance will be whole again.
    spent_until_ns: Nanos,
    /// A Go panic's first line says all; its stack follows.
    in_stack: bool,
    /// The head of a message whose error klog prints on the lines below.
    unfinished: Option<(String, Tone, Option<Topic>)>,
}

fn tone_of_words(text: &str) -> Tone {
    let lower = text.to_lowercase();
    // Older etcd puts its level between bars.
    if FATAL_STARTS.iter().any(|start| lower.starts_with(start)) || text.contains(" C | ") {
        Tone::Fatal
    } else if text.contains(" I | ") || text.starts_with(['+', '-']) {
        Tone::Plain
    } else if ERROR_WORDS.iter().any(|word| lower.contains(word)) {
        Tone::Error
    } else {
        Tone::Plain
    }
}

/// The message, its short fields, and last its error.
fn sentence(line: &Line) -> String {
    let is_error = |name: &str| matches!(name, "err" | "error");
    let details = line.fields.iter().filter(|(name, value)| {
        !is_error(name)
            && !DULL_FIELDS.contains(&name.as_str())
            && (1..=MAX_FIELD_CHARS).contains(&value.len())
    });
    let details = details.take(4).map(|(name, value)| format!(" {name}={value}"));
    let errors = line
        .fields
        .iter()
        .filter(|(name, value)| is_error(name) && !matches!(value.as_str(), "" | "<nil>" | "null"));
    let parts = [line.message.clone()]
        .into_iter()
        .chain(details)
        .chain(errors.map(|(_, error)| format!(": {error}")));
    parts.collect::<String>().replace(RPC_WRAPPER, "").replace("\\\"", "\"")
}

/// Equal for lines that differ only in their numbers and ids.
fn key(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    let letters: Vec<char> = words.flat_map(str::chars).collect();
    letters
        .iter()
        .take(KEY_CHARS)
        .chain(letters.iter().skip(KEY_CHARS).rev().take(KEY_CHARS))
        .collect()
}

impl Quoter {
    pub fn new(party: Party) -> Self {
        Self {
            party,
            said: HashMap::default(),
            spent_until_ns: Nanos::MIN,
            in_stack: false,
            unfinished: None,
        }
    }

    /// `meaning` is what the kubelet's decoder made of the line.
    pub fn quote(
        &mut self,
        line: &Line,
        meaning: Option<&LogLine>,
        at_ns: Nanos,
        scrubber: &Scrubber,
    ) -> Option<Quote> {
        if let Some((head, tone, topic)) = self.unfinished.take().filter(|_| line.tone.is_none()) {
            let quote =
                self.quote_as(tone, &format!("{head}{}", line.message.trim()), at_ns, scrubber)?;
            return Some(Quote { topic, ..quote });
        }
        let topic = meaning.map(|meaning| meaning.topic);
        let tone = match (topic, line.tone) {
            (Some(Topic::Fatal), _) => Tone::Fatal,
            // The kubelet logs some of its troubles as information.
            (Some(Topic::RegisterFailed | Topic::PodFailed | Topic::SyncLoopBlocked), _) => {
                Tone::Error
            }
            (_, Some(Tone::Plain)) if !line.field("err").is_empty() => Tone::Warning,
            (_, tone) => tone.unwrap_or_else(|| tone_of_words(&line.message)),
        };
        let is_frame = line.message.starts_with(['\t', '/'])
            || line.message.ends_with(')')
            || line.message.starts_with("created by ");
        self.in_stack = line.tone.is_none()
            && (line.message.starts_with("goroutine ")
                || (self.in_stack && (is_frame || line.message.is_empty())));
        // Only a kubelet that prints its usage writes plain lines.
        let is_chatter = self.party == Party::Kubelet
            && (tone == Tone::Plain
                || (line.tone.is_none() && line.message.starts_with([' ', '-'])));
        if self.in_stack || is_chatter || line.message.trim().is_empty() {
            return None;
        }
        let least = if tone == Tone::Plain && line.tone.is_some() { ROUTINE_REPEATS } else { 1 };
        let pod = meaning
            .and_then(|meaning| meaning.field("pod"))
            .or(Some(line.field("pod")).filter(|pod| is_pod_name(pod)));
        let text = sentence(line);
        if line.field("err") == "<" {
            self.unfinished = Some((text.trim_end_matches('<').to_owned(), tone, topic));
            return None;
        }
        let quote = self.fold(
            &text,
            format!("{}{}", pod.unwrap_or_default(), key(&text)),
            (tone, least),
            at_ns,
            scrubber,
        )?;
        Some(Quote { topic, pod: pod.map(str::to_owned), ..quote })
    }

    /// For a line whose tone is known from elsewhere, as the kernel's and systemd's are.
    pub fn quote_as(
        &mut self,
        tone: Tone,
        text: &str,
        at_ns: Nanos,
        scrubber: &Scrubber,
    ) -> Option<Quote> {
        self.fold(text, key(text), (tone, 1), at_ns, scrubber)
    }

    fn fold(
        &mut self,
        text: &str,
        key: String,
        (tone, least): (Tone, u32),
        at_ns: Nanos,
        scrubber: &Scrubber,
    ) -> Option<Quote> {
        if self.said.len() >= MAX_REMEMBERED {
            self.said
                .retain(|_, repeats| repeats.count > 1 && at_ns - repeats.quoted_ns < 6 * REMINDER);
            if self.said.len() >= MAX_REMEMBERED / 2 {
                self.said.clear();
            }
        }
        let repeats =
            self.said.entry(key).or_insert(Repeats { count: 0, since_ns: at_ns, quoted_ns: at_ns });
        repeats.count = repeats.count.saturating_add(1);
        let is_due = repeats.count.is_power_of_two()
            || at_ns - repeats.quoted_ns >= REMINDER
            || tone == Tone::Fatal;
        let spent_until_ns = self.spent_until_ns.max(at_ns) + REFILL;
        let allowance = match tone {
            Tone::Fatal => BURST + RESERVE,
            Tone::Error => BURST,
            _ => BURST / 2,
        };
        if !is_due || repeats.count < least || spent_until_ns - at_ns > allowance * REFILL {
            return None;
        }
        (self.spent_until_ns, repeats.quoted_ns) = (spent_until_ns, at_ns);
        let Repeats { count, since_ns, .. } = *repeats;
        Some(Quote {
            party: self.party.clone(),
            tone,
            text: scrubber.scrub(text),
            count,
            since_ns,
            topic: None,
            pod: None,
        })
    }
}

fn is_pod_name(text: &str) -> bool {
    text.contains('/')
        && text.len() < 320
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line comes 100 ms after the one before.
    fn quotes<'l>(lines: impl IntoIterator<Item = &'l str>) -> Vec<(Tone, String, u32)> {
        let (mut quoter, scrubber) =
            (Quoter::new(Party::Unit("a.service".into())), Scrubber::default());
        let quotes = (0..).zip(lines).filter_map(|(index, text)| {
            quoter.quote(&Line::parse(text), None, index * SECOND / 10, &scrubber)
        });
        quotes.map(|quote| (quote.tone, quote.text.to_string(), quote.count)).collect()
    }

    #[test]
    fn each_syntax_gives_its_message_and_error() {
        let found = quotes([
            r#"E0102 15:04:05.250000 1 a.go:1] "One" err="rpc error: code = Unknown desc = why" path="/p""#,
            r#"time="2026-01-02T15:04:05Z" level=fatal msg="Two" error="why""#,
            r#"{"level":"warn","ts":"x","caller":"a.go:1","msg":"Three","error":"why"}"#,
            "tool: cannot open /p",
        ]);
        let expected = [
            (Tone::Error, "One path=/p: why"),
            (Tone::Fatal, "Two: why"),
            (Tone::Warning, "Three: why"),
            (Tone::Error, "tool: cannot open /p"),
        ];
        assert_eq!(found, expected.map(|(tone, text)| (tone, text.to_owned(), 1)));
    }

    #[test]
    fn an_error_on_the_next_line_joins_its_message() {
        let found =
            quotes([r#"E0102 15:04:05.250000 1 a.go:1] "It broke" err=<"#, "\tthe cause", " >"]);
        assert_eq!(found[0], (Tone::Error, "It broke: the cause".to_owned(), 1));
    }

    #[test]
    fn a_panic_keeps_its_first_line() {
        let found =
            quotes(["panic: no", "", "goroutine 1 [running]:", "main.fail()", "\t/src/error.go:1"]);
        assert_eq!(found, [(Tone::Fatal, "panic: no".to_owned(), 1)]);
    }

    #[test]
    fn repeats_are_folded_and_a_flood_leaves_room_for_last_words() {
        let lines: Vec<String> =
            (1..=9).map(|attempt| format!("attempt {attempt} failed")).collect();
        assert_eq!(
            quotes(lines.iter().map(String::as_str))
                .iter()
                .map(|quote| quote.2)
                .collect::<Vec<_>>(),
            [1, 2, 4, 8]
        );
        let flood: Vec<String> =
            (1..1000).map(|length| format!("error {}", "e ".repeat(length % 500))).collect();
        let found = quotes(flood.iter().map(String::as_str).chain(["fatal: end"]));
        assert!(found.len() <= 201 && found.last().unwrap().1 == "fatal: end");
    }
}
