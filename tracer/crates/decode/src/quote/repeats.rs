//! Folds a party's repeats, within a budget. The budget may cost the repeats between a lasting
//! error's first and its last, and never those two or the count.

use std::cmp::Reverse;

use events::{Level, Nanos, Party, Quote, SECOND, Topic, scrub::Scrubber};
use foldhash::HashMap;

/// A party may say this many new things at once, and then one each `REFILL`.
const BURST: Nanos = 100;
const REFILL: Nanos = SECOND;
/// Last words get this much beyond that.
const RESERVE: Nanos = 20;
const MAX_REMEMBERED: usize = 512;
const KEY_CHARS: usize = 300;
/// A repeat after this long is quoted whatever its count, to show that the trouble goes on.
const REMINDER: Nanos = 10 * SECOND;
/// A line that is still repeated after this long is no part of a burst.
const LASTING: Nanos = 2 * SECOND;

/// A line that is worth a quote, before the scrubber.
pub struct Said {
    pub at_ns: Nanos,
    pub tone: Level,
    pub text: String,
    pub topic: Option<Topic>,
    pub pod: Option<String>,
    /// How many lines it stands for.
    pub times: u32,
    /// It is quoted only from this count on.
    pub least: u32,
}

struct Tally {
    count: u32,
    since_ns: Nanos,
    last_ns: Nanos,
    tone: Level,
    /// The count and the time of its last quote.
    quoted: (u32, Nanos),
    /// Its last repeat, if that has not been quoted.
    held: Option<Said>,
}

pub struct Repeats {
    party: Party,
    tallies: HashMap<String, Tally>,
    /// When its allowance will be whole again.
    spent_until_ns: Nanos,
    /// Each new warning and error is quoted, whatever the budget.
    pub keeps_each_error: bool,
    pub quotes: Vec<(Nanos, Quote)>,
}

/// Equal for lines that differ only in their numbers and ids.
fn key(said: &Said) -> String {
    let words = said.text.split(|c: char| !c.is_alphanumeric());
    let letters: Vec<char> = words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .flat_map(str::chars)
        .collect();
    let ends =
        letters.iter().take(KEY_CHARS).chain(letters.iter().skip(KEY_CHARS).rev().take(KEY_CHARS));
    said.pod.as_deref().unwrap_or_default().chars().chain(ends.copied()).collect()
}

impl Tally {
    fn release(&mut self, party: &Party, scrubber: &Scrubber) -> Option<(Nanos, Quote)> {
        let Said { at_ns, tone, text, topic, pod, .. } = self.held.take()?;
        self.quoted = (self.count, at_ns);
        let (count, since_ns, text) = (self.count, self.since_ns, scrubber.scrub_nested(&text));
        Some((at_ns, Quote { party: party.clone(), tone, text, count, since_ns, topic, pod }))
    }

    /// Whether its last repeat has to be quoted, sooner or later.
    fn is_owed(&self) -> bool {
        self.held
            .as_ref()
            .is_some_and(|said| self.count > 1 && (said.least == 1 || self.quoted.0 > 0))
    }
}

impl Repeats {
    pub fn new(party: Party) -> Self {
        let tallies = HashMap::default();
        Self {
            party,
            tallies,
            spent_until_ns: Nanos::MIN,
            keeps_each_error: false,
            quotes: Vec::new(),
        }
    }

    pub fn add(&mut self, said: Said, scrubber: &Scrubber) {
        if self.tallies.len() >= MAX_REMEMBERED {
            self.forget_half(scrubber);
        }
        let Said { at_ns, tone, times, least, .. } = said;
        let first = Tally {
            count: 0,
            since_ns: at_ns,
            last_ns: at_ns,
            tone,
            quoted: (0, at_ns),
            held: None,
        };
        let tally = self.tallies.entry(key(&said)).or_insert(first);
        // The last repeat of one spell is quoted before another spell hides it.
        if at_ns - tally.last_ns >= REMINDER && tally.is_owed() {
            self.quotes.extend(tally.release(&self.party, scrubber));
        }
        (tally.count, tally.last_ns) = (tally.count.saturating_add(times), at_ns);
        tally.held = Some(said);
        let (quoted_count, quoted_ns) = tally.quoted;
        let has_doubled = tally.count.checked_ilog2() > quoted_count.checked_ilog2();
        let is_due = has_doubled || at_ns - quoted_ns >= REMINDER || tone == Level::Fatal;
        let allowance = match tone {
            _ if has_doubled && least == 1 && at_ns - tally.since_ns >= LASTING => 2 * BURST,
            Level::Fatal => BURST + RESERVE,
            Level::Error => BURST,
            Level::Warning => 3 * BURST / 4,
            Level::Plain | Level::Notice => BURST / 2,
        };
        let spent_until_ns = self.spent_until_ns.max(at_ns) + REFILL;
        let is_affordable = spent_until_ns - at_ns <= allowance * REFILL;
        let is_free = self.keeps_each_error
            && tone >= Level::Warning
            && (quoted_count == 0 || tone == Level::Fatal);
        if is_due && tally.count >= least && (is_affordable || is_free) {
            self.quotes.extend(tally.release(&self.party, scrubber));
            // What is quoted beyond the budget for new lines must not use up the room for last words.
            self.spent_until_ns = spent_until_ns.min(at_ns + (BURST + RESERVE - 1) * REFILL);
        }
    }

    /// Keeps the repeated errors, and then the most recent lines.
    fn forget_half(&mut self, scrubber: &Scrubber) {
        let mut all: Vec<(String, Tally)> = self.tallies.drain().collect();
        let rank =
            |it: &Tally| Reverse((it.count > 1 && it.tone >= Level::Warning, it.last_ns, it.count));
        all.sort_by(|(a_key, a), (b_key, b)| (rank(a), a_key).cmp(&(rank(b), b_key)));
        for (_, mut tally) in all.split_off(MAX_REMEMBERED / 2) {
            if tally.is_owed() && tally.tone >= Level::Warning {
                self.quotes.extend(tally.release(&self.party, scrubber));
            }
        }
        self.tallies.extend(all);
    }

    fn release(&mut self, scrubber: &Scrubber, is_wanted: impl Fn(&Tally) -> bool) {
        let mut wanted: Vec<_> =
            self.tallies.iter_mut().filter(|(_, tally)| is_wanted(tally)).collect();
        wanted.sort_by_key(|(key, tally)| (tally.last_ns, *key));
        self.quotes.extend(
            wanted.into_iter().filter_map(|(_, tally)| tally.release(&self.party, scrubber)),
        );
    }

    /// Quotes the last repeat of each line that has stopped, or has had no quote for long.
    pub fn flush(&mut self, now_ns: Nanos, scrubber: &Scrubber) {
        self.release(scrubber, |tally| tally.is_owed() && now_ns - tally.quoted.1 >= REMINDER);
    }

    /// Quotes each last repeat, each error that the budget held back, and the party's last words.
    pub fn finish(&mut self, scrubber: &Scrubber) {
        let mut times: Vec<Nanos> = self.tallies.values().map(|tally| tally.last_ns).collect();
        times.sort_unstable();
        let late_ns = times.iter().rev().take(3).next_back().copied().unwrap_or_default();
        self.release(scrubber, |tally| {
            let is_late =
                tally.last_ns >= late_ns && tally.held.as_ref().is_some_and(|said| said.least == 1);
            tally.is_owed() || tally.tone >= Level::Error || is_late
        });
    }
}
