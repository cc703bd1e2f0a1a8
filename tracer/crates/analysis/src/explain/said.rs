//! What did it say? The few lines that state the cause.

use std::{cmp::Reverse, collections::BTreeMap};

use events::{Event, MILLISECOND, Nanos, Party, Quote, Reason, SECOND, Span, Tone};

use crate::{
    finding::{Focus, Lead},
    limits::WARNING_DELAY,
    model::Timeline,
    periods,
};

type Said<'a> = (&'a Event, &'a Quote);

/// The errors of this long before a death can be about it.
const DYING: Nanos = 15 * SECOND;
/// The rest of a message of several lines comes within this.
const SAME_BREATH: Nanos = 200 * MILLISECOND;
/// A complaint that still holds is repeated within this: the longest back-off of the kubelet's informers.
const STILL_SAID: Nanos = periods::INFORMER_BACK_OFF;

/// The most telling first.
pub fn quotes<'a>(timeline: &Timeline<'a>, lead: &Lead) -> Vec<Said<'a>> {
    let Lead { party, span, focus } = lead;
    // A process writes its last words just before its exit, and journald stamps them later.
    let near =
        Span::new(span.start_ns, span.end_ns + if *party == Party::Kubelet { 0 } else { SECOND });
    let all = timeline.parties.quotes(party);
    let within = || all.iter().copied().filter(move |(event, _)| near.contains(event.at_ns));
    match focus {
        Focus::LastWords => last_words(party, &within().collect::<Vec<_>>(), span.end_ns),
        Focus::Pod(name) => Vec::from_iter(gravest(
            within()
                .filter(|(_, quote)| quote.pod.as_ref().is_some_and(|pod| is_the_pod(name, pod))),
        )),
        Focus::Topic(topic) => {
            within().rfind(|(_, quote)| quote.topic == Some(*topic)).into_iter().collect()
        }
        Focus::Meanwhile => Vec::new(),
        Focus::Delay => lasting(party, all, *span, timeline.end_ns),
    }
}

/// Of those as grave, the one that it kept saying, since a first try can fail for a passing reason.
fn gravest<'a>(said: impl Iterator<Item = Said<'a>>) -> Option<Said<'a>> {
    said.min_by_key(|(_, quote)| {
        // A back-off only echoes the failure before it.
        let is_echo = [Reason::ImagePullBackOff, Reason::CrashLoopBackOff]
            .iter()
            .any(|reason| quote.text.contains(reason.word()));
        let times = if is_echo { 1 } else { quote.count };
        Reverse((quote.tone, quote.topic.is_some(), times))
    })
}

/// The kubelet's lines about volumes give no namespace.
fn is_the_pod(wanted: &str, said: &str) -> bool {
    let wanted =
        if said.contains('/') { wanted } else { wanted.rsplit('/').next().unwrap_or(wanted) };
    said == wanted || (wanted.ends_with('-') && said.starts_with(wanted))
}

fn last_words<'a>(party: &Party, said: &[Said<'a>], end_ns: Nanos) -> Vec<Said<'a>> {
    let late = &said[said
        .partition_point(|(event, _)| event.at_ns < end_ns - DYING)
        .min(said.len().saturating_sub(3))..];
    // A line that a known message stands behind outranks one that only looks fatal.
    let fatal = late
        .iter()
        .enumerate()
        .filter(|(_, (_, quote))| quote.tone == Tone::Fatal)
        .min_by_key(|(_, (_, quote))| quote.topic.is_none());
    let errors: Vec<Said<'a>> =
        late.iter().copied().filter(|(_, quote)| quote.tone == Tone::Error).collect();
    match (fatal, &errors[..]) {
        (Some((index, fatal)), _) => {
            let rest = late[index + 1..].iter().filter(|(event, quote)| {
                event.at_ns - fatal.0.at_ns <= SAME_BREATH
                    && quote.tone >= Tone::Error
                    && quote.text != fatal.1.text
            });
            // A script can give up with a general word, after the tool that failed has said why.
            let before = errors.iter().rfind(|(event, _)| {
                matches!(party, Party::Unit(_))
                    && event.at_ns <= fatal.0.at_ns
                    && fatal.0.at_ns - event.at_ns <= 2 * SECOND
            });
            [*fatal].into_iter().chain(rest.take(2).copied()).chain(before.copied()).collect()
        }
        // A script's first error is the cause of the rest. A server outlives many, and dies of its last.
        (None, [first, .., last]) if matches!(party, Party::Unit(_)) => vec![*first, *last],
        (None, [.., last]) => vec![*last],
        (None, []) => late
            .iter()
            .rev()
            .filter(|(_, quote)| quote.tone > Tone::Notice)
            .take(2)
            .copied()
            .collect(),
    }
}

/// What it kept saying through the wait. Whatever ended early, or went on afterwards, is what healthy
/// starts log too.
fn lasting<'a>(party: &Party, all: &[Said<'a>], span: Span, end_ns: Nanos) -> Vec<Said<'a>> {
    let mut latest: BTreeMap<(Nanos, Tone), (Said<'a>, bool)> = BTreeMap::new();
    for (event, quote) in all.iter().copied().filter(|(event, quote)| {
        event.at_ns >= span.start_ns && quote.since_ns <= span.end_ns && quote.tone > Tone::Notice
    }) {
        let entry = latest.entry((quote.since_ns, quote.tone)).or_insert(((event, quote), false));
        if event.at_ns <= span.end_ns + SECOND {
            entry.0 = (event, quote);
        }
        entry.1 |= event.at_ns > span.end_ns + WARNING_DELAY && span.end_ns < end_ns;
    }
    let covered =
        |(event, quote): Said<'a>| Span::new(quote.since_ns, event.at_ns).within(span).len();
    let is_telling = |said @ (event, quote): Said<'a>| match party {
        Party::Kubelet => {
            quote.count > 1
                && 4 * covered(said) >= span.len().min(2 * STILL_SAID)
                && span.end_ns - event.at_ns <= STILL_SAID
        }
        _ => true,
    };
    let mut said: Vec<Said<'a>> = latest
        .into_values()
        .filter(|(said, goes_on)| !goes_on && is_telling(*said))
        .map(|(said, _)| said)
        .collect();
    said.sort_by_key(|said @ (event, quote)| {
        // A line that names a path or an address tells more than one that only says that something failed.
        let names_something = quote.text.contains('/') || quote.text.contains(" tcp ");
        let grade = (quote.tone >= Tone::Warning, names_something, quote.tone);
        Reverse((4 * covered(*said) >= span.len(), grade, quote.count, event.at_ns))
    });
    said.truncate(2);
    said
}

/// Whether it kept logging one trouble for most of the span, which no healthy start does.
pub fn kept_complaining(timeline: &Timeline<'_>, party: &Party, span: Span) -> bool {
    timeline.parties.quotes(party).iter().any(|(event, quote)| {
        let lasted_ns = Span::new(quote.since_ns, event.at_ns).within(span).len();
        quote.tone >= Tone::Warning && quote.count > 2 && 3 * lasted_ns >= span.len()
    })
}

/// The kernel's errors in that time: kills for memory first.
pub fn of_the_kernel<'a>(timeline: &Timeline<'a>, span: Span) -> Option<Said<'a>> {
    let said = timeline.parties.quotes(&Party::Kernel).iter().copied();
    // What it says as it boots is about the hardware, in every boot.
    let booted_ns = timeline.host.boot.and_then(|(_, boot)| boot.loaded_ns).unwrap_or(0);
    said.filter(|(event, _)| {
        Span::new(span.start_ns.max(booted_ns), span.end_ns + SECOND).contains(event.at_ns)
    })
    .min_by_key(|(_, quote)| Reverse(quote.tone))
}

/// The end of a Go chain of errors, where its cause is.
pub fn innermost(text: &str) -> &str {
    const MOST_BYTES: usize = 170;
    let after = |mark: &'static str| text.match_indices(mark).map(move |(at, _)| at + mark.len());
    // The start of a link, or else of a sentence, or else of a word.
    let mut starts = [0].into_iter().chain([": ", ". ", " "].into_iter().flat_map(after));
    let fitting = starts.find(|at| (MOST_BYTES / 4..=MOST_BYTES).contains(&(text.len() - at)));
    let last_bytes = || text.ceil_char_boundary(text.len().saturating_sub(MOST_BYTES));
    &text[fitting.unwrap_or_else(last_bytes)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_link_is_cut_between_sentences_or_words() {
        let last = "The memory that is reserved is more than this node has in all.";
        assert_eq!(innermost(&format!("failed: {}config. {last}", "long ".repeat(40))), last);
        assert!(innermost(&"abcdefg ".repeat(40)).starts_with("abcdefg "));
    }
}
