//! Asks whoever a finding points to what it said, ran, waited on and lacked, and asks the same of
//! whoever the answer points to.

pub mod lacked;
pub mod leads;
pub mod ran;
pub mod said;

use std::{cmp::Reverse, collections::BTreeSet};

use events::{Command, Event, Obstacle, Party, Quote, Span, Tone, Topic};

use self::lacked::Lack;
use crate::{
    finding::{Finding, Focus, Lead},
    limits::{PAUSE, WARNING_DELAY},
    model::Timeline,
    text::{self, duration},
    waits::Graph,
};

const MAX_HOPS: usize = 3;
const MAX_QUOTES: usize = 4;
/// Only the first findings are explained, which bounds the cost of a flood of them.
const MAX_EXPLAINED: usize = 64;

/// How near to a cause a clause comes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Activity,
    Complaint,
    Obstacle,
    Failure,
    LastWords,
    Killed,
}

/// All that the leads of one finding told.
#[derive(Default)]
struct Account<'a> {
    sentences: Vec<String>,
    /// The clause that comes nearest to the cause.
    crux: Option<(Weight, String)>,
    quotes: Vec<(&'a Event, &'a Quote)>,
    evidence: Vec<&'a Event>,
}

impl<'a> Account<'a> {
    fn propose(&mut self, weight: Weight, clause: String) {
        if self.crux.as_ref().is_none_or(|(best, _)| weight > *best) {
            self.crux = Some((weight, clause));
        }
    }

    fn tell(&mut self, weight: Weight, clause: String, event: &'a Event) {
        self.sentences.push(text::sentence(&clause));
        self.evidence.push(event);
        self.propose(weight, clause);
    }

    fn weight(&self) -> Option<Weight> {
        self.crux.as_ref().map(|(weight, _)| *weight)
    }

    fn of(timeline: &Timeline<'a>, lead: &Lead, asked: &mut Vec<Party>) -> Self {
        let (mut account, name) = (Self::default(), timeline.name_of(&lead.party));
        asked.push(lead.party.clone());
        match (&lead.party, &lead.focus) {
            (Party::Unit(unit), Focus::LastWords) => {
                account.how_it_failed(timeline, unit, lead.span)
            }
            (Party::Container(id), Focus::LastWords) => {
                account.whether_it_was_killed(timeline, id, &name)
            }
            (_, Focus::Meanwhile)
                if let Some(ran @ (event, command)) = ran::meanwhile(timeline, lead.span) =>
            {
                let took = duration(ran::life(timeline, ran).len());
                account.tell(
                    Weight::Activity,
                    format!("meanwhile, {name} ran {} for {took}", ran::name(command)),
                    event,
                )
            }
            (_, Focus::Delay) => account.what_held_it(timeline, lead, &name, asked),
            _ => {}
        }
        let mut quotes = said::quotes(timeline, lead);
        // What was killed had no last words.
        quotes.retain(|(_, quote)| {
            quote.tone > Tone::Plain || account.weight() != Some(Weight::Killed)
        });
        if let Some((_, quote)) = quotes.first() {
            let weight = match (&lead.focus, quote.tone) {
                (Focus::LastWords | Focus::Pod(_), Tone::Error | Tone::Fatal) => Weight::LastWords,
                (_, Tone::Error | Tone::Fatal | Tone::Warning) => Weight::Complaint,
                _ => Weight::Activity,
            };
            account.propose(weight, format!("{name} said \"{}\"", said::innermost(&quote.text)));
        }
        // Those of whoever it waited on are nearer to the cause, but each party gets its say.
        let at = account.quotes.len().min(2);
        account.quotes.splice(at..at, quotes);
        account
    }

    fn how_it_failed(&mut self, timeline: &Timeline<'a>, unit: &str, span: Span) {
        let mut history =
            timeline.host.history(unit).iter().filter(|(event, _)| event.at_ns >= span.start_ns);
        let failures =
            history.by_ref().filter_map(|(event, unit)| Some((*event, unit.failure.as_ref()?)));
        let failure = failures.min_by_key(|(event, failure)| {
            (failure.step.is_none(), (event.at_ns - span.end_ns).abs())
        });
        if let Some((event, failure)) = failure {
            let line =
                failure.line.as_deref().map(|line| format!(" `{line:.160}`")).unwrap_or_default();
            let clause = match (&failure.step, failure.exit) {
                (Some(step), Some(exit)) => {
                    format!("its {step}{line} {} (result {})", text::exit(exit), failure.result)
                }
                _ => format!("its result was {}", failure.result),
            };
            self.tell(
                if failure.result == "oom-kill" { Weight::Killed } else { Weight::Complaint },
                clause,
                event,
            );
        }
        let is_the_step =
            |command: &Command| failure.is_some_and(|(_, failure)| failure.line == command.line);
        if let Some((event, command)) =
            ran::failed(timeline, unit, span).filter(|(_, command)| !is_the_step(command))
        {
            let how = command.exit.map(text::exit).unwrap_or_default();
            self.tell(Weight::Failure, format!("within it, {} {how}", ran::name(command)), event);
        } else if span.len() >= WARNING_DELAY
            && failure.is_none_or(|(_, failure)| failure.restarts == 0)
        {
            self.what_it_ran(
                timeline,
                &Lead { party: Party::Unit(unit.to_owned()), span, focus: Focus::Delay },
            );
        }
    }

    fn whether_it_was_killed(&mut self, timeline: &Timeline<'a>, id: &str, name: &str) {
        let mut changes = timeline.cluster.containers.values().flatten();
        if let Some((event, container)) =
            changes.find(|(_, it)| it.container_id == id && it.oom_killed)
        {
            let limit = container
                .memory_limit
                .map(|bytes| format!(", at its limit of {}", text::bytes(bytes)));
            self.tell(
                Weight::Killed,
                format!("{name} was killed for lack of memory (OOM){}", limit.unwrap_or_default()),
                event,
            );
        }
    }

    /// Says which process most of the time went to.
    fn what_it_ran(&mut self, timeline: &Timeline<'a>, lead: &Lead) -> Option<u32> {
        let Party::Unit(unit) = &lead.party else { return None };
        let ((event, command), own_ns, times) = ran::longest(timeline, unit, lead.span)?;
        // A daemon's own process is no news.
        if command.ended_ns.is_none_or(|ended_ns| ended_ns > lead.span.end_ns + PAUSE)
            && timeline.runtime_unit() == Some(unit)
            && command.parent_pid == 1
        {
            return None;
        }
        let blocked = timeline
            .parties
            .blocked(&lead.party, lead.span)
            .filter(|(_, it, _)| it.comm == command.program);
        let blocked = blocked.max_by_key(|(.., held_ns)| *held_ns);
        let on = blocked
            .map(|(_, it, _)| format!(", {}", ran::obstacle(timeline, &it.on)))
            .unwrap_or_default();
        let runs = if times > 1 { format!(" (run {times} times)") } else { String::new() };
        self.tell(
            Weight::Obstacle,
            format!("{} of it went to {}{runs}{on}", duration(own_ns), ran::name(command)),
            event,
        );
        self.evidence.extend(blocked.map(|(event, ..)| event));
        event.pid
    }

    fn what_held_it(
        &mut self,
        timeline: &Timeline<'a>,
        lead: &Lead,
        name: &str,
        asked: &mut Vec<Party>,
    ) {
        let (span, told) = (lead.span, self.what_it_ran(timeline, lead));
        if let Some(shortage) =
            lacked::shortages(timeline, Some(&lead.party), span).find(|it| it.kind != Lack::Cpu)
        {
            let user = shortage
                .largest_user(timeline, span, |user, _| user.party.as_ref() != Some(&lead.party))
                .filter(|(_, percent)| *percent >= 50 && shortage.limit().is_none());
            let user =
                user.map(|user| format!("; {}", lacked::user(timeline, user))).unwrap_or_default();
            self.tell(
                Weight::Failure,
                format!("{name} {}{user}", shortage.describe(timeline, span)),
                shortage.stalls[0].0,
            );
        }
        let mut blocked: Vec<_> = timeline.parties.blocked(&lead.party, span).collect();
        blocked.sort_by_key(|(.., held_ns)| Reverse(*held_ns));
        let seen_ns = span.within(Span::new(timeline.start_ns, timeline.end_ns)).len();
        let is_held = |on: &Obstacle| !matches!(on, Obstacle::Peer { is_connecting: false, .. });
        let held = blocked.iter().find(|(event, it, held_ns)| {
            is_held(&it.on) && 5 * held_ns >= seen_ns && event.pid != told
        });
        if let Some((event, it, held_ns)) = held.filter(|_| told.is_none()) {
            self.tell(
                Weight::Obstacle,
                format!(
                    "{name} was {} for {}",
                    ran::obstacle(timeline, &it.on),
                    duration(*held_ns)
                ),
                event,
            );
        }
        // An open connection is no wait by itself. It counts if its other end is in trouble.
        for (event, it, _) in blocked {
            if let Obstacle::Peer { owner: Some(owner), .. } = &it.on
                && asked.len() < MAX_HOPS
                && !asked.contains(owner)
            {
                let behind = Self::of(
                    timeline,
                    &Lead { party: owner.clone(), span, focus: Focus::Delay },
                    asked,
                );
                if behind.weight() >= Some(Weight::Complaint) {
                    self.sentences.push(text::sentence(&format!(
                        "{name} was {}",
                        ran::obstacle(timeline, &it.on)
                    )));
                    self.evidence.push(event);
                    self.absorb(behind);
                }
            }
        }
    }

    fn absorb(&mut self, other: Self) {
        other.crux.into_iter().for_each(|(weight, clause)| self.propose(weight, clause));
        self.sentences.extend(other.sentences);
        self.quotes.extend(other.quotes);
        self.evidence.extend(other.evidence);
    }
}

fn complete<'a>(timeline: &Timeline<'a>, graph: &Graph<'a>, finding: &mut Finding<'a>) {
    let mut leads = std::mem::take(&mut finding.leads);
    if let Some(wait) = finding
        .claims
        .iter()
        .map(|id| &graph[*id])
        .max_by_key(|wait| wait.span.len())
        .filter(|_| leads.is_empty())
    {
        leads =
            leads::of_wait(timeline, wait, wait.span.within(finding.span().unwrap_or(wait.span)));
    }
    let mut account = Account::default();
    for lead in &leads {
        let told = Account::of(timeline, lead, &mut Vec::new());
        // Last words tell how it ended, and another party's trouble why.
        if let (
            Some((Weight::LastWords, words)),
            Some((Weight::Obstacle | Weight::Failure, trouble)),
        ) = (&mut account.crux, &told.crux)
        {
            *words = format!("{words}, after {trouble}");
        }
        account.absorb(told);
    }
    if let Some(said) = leads
        .first()
        .and_then(|lead| said::of_the_kernel(timeline, lead.span))
        .filter(|_| finding.is_open)
    {
        let weight =
            if said.1.topic == Some(Topic::OomKill) { Weight::Failure } else { Weight::Activity };
        account.propose(weight, format!("the kernel said \"{}\"", said::innermost(&said.1.text)));
        account.quotes.insert(account.quotes.len().min(2), said);
    }
    let mut seen = BTreeSet::new();
    account.quotes.retain(|(_, quote)| seen.insert(&quote.text));
    account.quotes.truncate(MAX_QUOTES);
    finding.summary = [finding.summary.clone()]
        .into_iter()
        .chain(account.sentences)
        .collect::<Vec<_>>()
        .join(" ");
    if let Some((_, crux)) = account.crux.filter(|_| finding.is_open) {
        let name = leads
            .first()
            .map(|lead| timeline.name_of(&lead.party))
            .filter(|name| finding.cause.starts_with(name));
        let rest = name.and_then(|name| crux.strip_prefix(&format!("{name} ")));
        let crux = rest.map_or(crux.clone(), |rest| format!("it {rest}"));
        finding.cause = format!("{}: {crux}", finding.cause);
    }
    finding
        .evidence
        .extend(account.evidence.into_iter().chain(account.quotes.iter().map(|(event, _)| *event)));
    finding.evidence.sort_by_key(|event| (event.at_ns, event.id));
    finding.evidence.dedup_by_key(|event| event.id);
    finding.quotes = account.quotes;
}

pub fn complete_all<'a>(timeline: &Timeline<'a>, graph: &Graph<'a>, findings: &mut [Finding<'a>]) {
    let worth_asking =
        findings.iter_mut().filter(|finding| finding.is_warning() || finding.ongoing);
    worth_asking.take(MAX_EXPLAINED).for_each(|finding| complete(timeline, graph, finding));
}
