//! Whatever went wrong, found with no rule: errors in logs, failed calls, crashes and failed units.

mod anomaly;
mod grade;
mod noise;

use std::collections::BTreeMap;

use events::{
    Answer, Container, ContainerState, Event, FileCall, Nanos, Party, Quote, SECOND, Span, Unit,
    errno, paths,
};
use foldhash::HashMap;

pub use self::{
    anomaly::Anomaly,
    grade::{Grade, Trouble},
    noise::{Familiarity, Noise, learn},
};
use crate::{
    limits::LONG_WAIT,
    model::{Endpoint, Timeline},
};

/// A healthy kubelet's file calls never fail with these.
const UNUSUAL_ERRNOS: [i32; 11] = [
    errno::EPERM,
    errno::EACCES,
    errno::EROFS,
    errno::ENOSPC,
    errno::EDQUOT,
    errno::EIO,
    errno::EMFILE,
    errno::ENFILE,
    errno::ENOMEM,
    errno::ESTALE,
    errno::ENOTCONN,
];

#[derive(Clone, Copy)]
pub enum Sign<'a> {
    Line(&'a Quote),
    Call(&'a FileCall),
    Crash(&'a Container),
    FailedUnit(&'a Unit),
    /// It has been starting for this long.
    StuckUnit(Nanos),
}

/// One kind of trouble of one party, as it showed within some span.
#[derive(Clone)]
pub struct Symptom<'a> {
    pub party: Party,
    /// The last time that it showed in the span.
    pub sign: Sign<'a>,
    pub event: &'a Event,
    pub traits: Traits,
}

/// All that the ranker knows of a symptom.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub grade: Grade,
    pub trouble: Trouble,
    pub familiarity: Familiarity,
    pub span: Span,
    pub count: u32,
    /// When it last showed, which can be after the span.
    pub last_ns: Nanos,
}

struct Sighting<'a> {
    event: &'a Event,
    sign: Sign<'a>,
    /// A quote stands for `count` lines since `since_ns`.
    since_ns: Nanos,
    count: u32,
}

/// The sightings of one symptom, in order of time.
struct History<'a> {
    grade: Grade,
    trouble: Trouble,
    familiarity: Familiarity,
    sightings: Vec<Sighting<'a>>,
}

impl<'a> History<'a> {
    fn of_failures() -> Self {
        Self {
            grade: Grade::Error,
            trouble: Trouble::Defect,
            familiarity: Familiarity::Novel,
            sightings: Vec::new(),
        }
    }

    fn add_once(&mut self, event: &'a Event, sign: Sign<'a>) {
        self.sightings.push(Sighting { event, sign, since_ns: event.at_ns, count: 1 });
    }

    /// An API server answers before it has made or loaded its roles, and refuses everyone until then.
    /// A refusal that stopped by the time that it was ready was no more than that.
    fn is_early_denial(&self, server: &Endpoint<'_>) -> bool {
        let Some((first, last)) = self.sightings.first().zip(self.sightings.last()) else {
            return false;
        };
        matches!(first.sign, Sign::Line(quote) if quote.text.contains("is forbidden: User"))
            && server
                .reached(first.since_ns, |state| state.answer == Answer::Ok)
                .is_some_and(|ready| last.event.at_ns <= ready.at_ns)
    }

    fn within(&self, party: &Party, span: Span) -> Option<Symptom<'a>> {
        let from = self.sightings.partition_point(|it| it.event.at_ns < span.start_ns);
        let to = self.sightings.partition_point(|it| it.event.at_ns <= span.end_ns);
        let seen = self.sightings.get(from..to)?;
        let (mut counts, last): (HashMap<Nanos, u32>, _) = (HashMap::default(), seen.last()?);
        for sighting in seen {
            counts.insert(sighting.since_ns, sighting.count);
        }
        let traits = Traits {
            grade: self.grade,
            trouble: self.trouble,
            familiarity: self.familiarity,
            span: Span::new(*counts.keys().min()?, last.event.at_ns),
            count: counts.into_values().fold(0, u32::saturating_add),
            last_ns: self.sightings.last()?.event.at_ns,
        };
        Some(Symptom { party: party.clone(), sign: last.sign, event: last.event, traits })
    }
}

#[derive(Default)]
pub struct Symptoms<'a>(BTreeMap<Party, Vec<History<'a>>>);

impl<'a> Symptoms<'a> {
    pub fn of(timeline: &Timeline<'a>, noise: &Noise) -> Self {
        let mut symptoms = Self::default();
        for (party, quotes) in timeline.parties.all_quotes() {
            let mut histories = of_lines(quotes, noise);
            if let (Party::Container(_), Some(server)) = (party, timeline.api_server()) {
                let early = histories.iter_mut().filter(|it| it.is_early_denial(server));
                early.for_each(|it| it.familiarity = Familiarity::Harmless);
            }
            symptoms.0.insert(party.clone(), histories);
        }
        symptoms.0.entry(Party::Kubelet).or_default().extend(of_calls(timeline));
        for (event, container) in timeline.cluster.containers.values().flatten() {
            // 143 is a container that obeyed SIGTERM.
            if container.state == ContainerState::Exited
                && !matches!(container.exit_code, None | Some(0 | 143))
            {
                let party = Party::Container(container.container_id.clone());
                symptoms.add_failure(party, event, Sign::Crash(container));
            }
        }
        for (event, unit) in timeline.host.units.values().filter_map(|history| history.last()) {
            if unit.has_failed() || unit.failure.is_some() {
                symptoms.add_failure(Party::Unit(unit.name.clone()), event, Sign::FailedUnit(unit));
            } else if let Some(started_ns) = unit.started_ns.filter(|_| unit.is_activating())
                && timeline.end_ns - started_ns >= LONG_WAIT
            {
                let sign = Sign::StuckUnit(timeline.end_ns - started_ns);
                symptoms.add_failure(Party::Unit(unit.name.clone()), event, sign);
            }
        }
        symptoms
    }

    fn add_failure(&mut self, party: Party, event: &'a Event, sign: Sign<'a>) {
        let mut history = History::of_failures();
        if let Sign::StuckUnit(_) = sign {
            history.trouble = Trouble::Delay;
        }
        history.add_once(event, sign);
        self.0.entry(party).or_default().push(history);
    }

    pub fn of_party(&self, party: &Party, span: Span) -> Vec<Symptom<'a>> {
        // A process writes its last lines just before its exit, and journald stamps them later.
        let slack_ns = if *party == Party::Kubelet { 0 } else { SECOND };
        let span = Span::new(span.start_ns, span.end_ns + slack_ns);
        let histories = self.0.get(party).into_iter().flatten();
        histories.filter_map(|history| history.within(party, span)).collect()
    }

    pub fn during(&self, span: Span) -> impl Iterator<Item = Symptom<'a>> {
        self.0.keys().flat_map(move |party| self.of_party(party, span))
    }
}

impl<'a> Symptom<'a> {
    pub fn quote(&self) -> Option<&'a Quote> {
        if let Sign::Line(quote) = self.sign { Some(quote) } else { None }
    }
}

fn of_lines<'a>(quotes: &[(&'a Event, &'a Quote)], noise: &Noise) -> Vec<History<'a>> {
    let mut histories: Vec<History<'a>> = Vec::new();
    let mut by_text: HashMap<_, usize> = HashMap::default();
    let mut by_template: HashMap<_, usize> = HashMap::default();
    for &(event, quote) in quotes {
        let index = *by_text.entry((&*quote.text, &quote.pod)).or_insert_with(|| {
            let key = (noise::template(&quote.text), &quote.pod, quote.tone as u8);
            *by_template.entry(key).or_insert_with(|| {
                let trouble = grade::trouble_of(&quote.text);
                let grade = grade::grade_of(quote, trouble);
                let familiarity = match grade {
                    Grade::Routine | Grade::Fatal => Familiarity::Novel,
                    _ => noise.familiarity(&quote.text),
                };
                histories.push(History { grade, trouble, familiarity, sightings: Vec::new() });
                histories.len() - 1
            })
        });
        let (since_ns, count) = (quote.since_ns, quote.count);
        histories[index].sightings.push(Sighting {
            event,
            sign: Sign::Line(quote),
            since_ns,
            count,
        });
    }
    histories
}

/// One history for each errno in each directory.
fn of_calls<'a>(timeline: &Timeline<'a>) -> impl Iterator<Item = History<'a>> {
    let mut histories: BTreeMap<(i32, &str), History<'a>> = BTreeMap::new();
    for event in timeline.runs.iter().flat_map(|run| &run.calls) {
        if let Some(call) = event.file_call()
            && UNUSUAL_ERRNOS.contains(&call.result.saturating_neg())
            && event.kind.inotify_limit().is_none()
        {
            let key = (call.result, paths::parent(&call.path));
            histories
                .entry(key)
                .or_insert_with(History::of_failures)
                .add_once(event, Sign::Call(call));
        }
    }
    histories.values_mut().for_each(|it| it.sightings.sort_by_key(|it| it.event.at_ns));
    histories.into_values()
}

#[cfg(test)]
mod tests {
    use events::{Kind, Level, scrub::Scrubber};

    use super::*;
    use crate::{Analysis, testing::Script};

    #[test]
    fn a_refusal_is_harmless_only_if_it_stops_when_the_server_is_ready() {
        let party = Party::Container("c".into());
        let refusal = Quote {
            party: party.clone(),
            tone: Level::Error,
            text: Scrubber::default().scrub("no lock: x is forbidden: User \"a\" cannot get it"),
            count: 1,
            since_ns: 2 * SECOND,
            topic: None,
            pod: None,
        };
        for (status, last, familiarity) in [
            (200, 8.0, Familiarity::Harmless),
            (200, 12.0, Familiarity::Novel),
            (500, 8.0, Familiarity::Novel),
        ] {
            let script = Script::default()
                .answer(1.0, 403, "")
                .add(2.0, Kind::Quote(Box::new(refusal.clone())))
                .add(last, Kind::Quote(Box::new(refusal.clone())))
                .answer(10.0, status, "")
                .end(20.0);
            let timeline = Analysis::of(&script.0, None).timeline;
            let seen = Symptoms::of(&timeline, &Noise::default())
                .of_party(&party, Span::new(0, 20 * SECOND));
            assert_eq!(seen[0].traits.familiarity, familiarity, "{status} {last}");
        }
    }
}
