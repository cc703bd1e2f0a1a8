//! What an entry of the system's log means, wherever it was read from.

use std::collections::BTreeMap;

use events::{
    Basis, Event, Exit, Kind, LogLine, Nanos, Party, Process, Quote, SECOND, Source, Tone, Topic,
    scrub::Scrubber,
};

use crate::{
    flags, layout,
    log::{self, Line},
    quote::Quoter,
};

const MAX_PARTIES: usize = 512;
/// systemd's remarks that say no more than the unit's state does.
const ROUTINE_REMARKS: [&str; 12] = [
    "Start",
    "Stop",
    "Finished",
    "Deactivated",
    "Consumed",
    "Scheduled restart",
    "Failed with result",
    "Failed to start",
    "Reload",
    "Succeeded",
    "Found left-over",
    "This usually",
];

#[derive(Clone, Copy, Default)]
pub struct Entry<'e> {
    pub at_ns: Nanos,
    pub pid: Option<u32>,
    /// The tag before the message.
    pub identifier: &'e str,
    /// The unit that wrote it, or that systemd wrote it about.
    pub unit: Option<&'e str>,
    /// The writer's arguments, with spaces between.
    pub command_line: &'e str,
    pub message: &'e str,
}

impl Entry<'_> {
    pub fn is_the_kernels(&self) -> bool {
        self.identifier == "kernel"
    }

    /// Between its fork and its exec, a unit's process is still systemd's, and has its name in brackets.
    pub fn is_systemds(&self) -> bool {
        matches!(self.identifier, "systemd" | "init") || self.identifier.starts_with('(')
    }

    pub fn is_a_clean_stop(&self) -> bool {
        self.is_systemds() && self.message.starts_with("Stopping ")
    }

    /// How a unit's main process ended, if this says so.
    pub fn main_exit(&self) -> Option<Exit> {
        let rest =
            self.message.split_once("ain process exited, code=").filter(|_| self.is_systemds())?.1;
        let number = rest.split_once("status=")?.1.split('/').next()?.trim().parse().ok();
        let has_exited = rest.starts_with("exited");
        Some(Exit {
            exit_code: number.filter(|_| has_exited),
            signal: number.filter(|_| !has_exited),
        })
    }
}

/// Quotes units, containers and the kernel.
#[derive(Default)]
pub struct Transcript(BTreeMap<Party, Quoter>);

impl Transcript {
    fn quoter(&mut self, party: Party) -> Option<&mut Quoter> {
        let has_room = self.0.len() < MAX_PARTIES || self.0.contains_key(&party);
        has_room.then(|| self.0.entry(party).or_insert_with_key(|party| Quoter::new(party.clone())))
    }

    /// A line of a program's own log.
    pub fn quote_of(
        &mut self,
        party: Party,
        text: &str,
        at_ns: Nanos,
        scrubber: &Scrubber,
    ) -> Option<Quote> {
        self.quoter(party)?.quote(&Line::parse(text), None, at_ns, scrubber)
    }

    pub fn quote(&mut self, entry: &Entry<'_>, scrubber: &Scrubber) -> Option<Quote> {
        let party = if entry.is_the_kernels() {
            Party::Kernel
        } else {
            Party::Unit(entry.unit?.to_owned())
        };
        let quoter = self.quoter(party)?;
        if entry.is_the_kernels() {
            let is_oom =
                entry.message.contains("Killed process") && entry.message.contains("ut of memory");
            let text =
                if is_oom { entry.message.split(" total-vm").next()? } else { entry.message };
            let quote = quoter.quote_as(
                if is_oom { Tone::Fatal } else { Tone::Error },
                text,
                entry.at_ns,
                scrubber,
            )?;
            Some(Quote { topic: is_oom.then_some(Topic::OomKill), ..quote })
        } else if entry.is_systemds() {
            let remark = entry
                .message
                .strip_prefix(entry.unit?)
                .and_then(|rest| rest.strip_prefix(": "))
                .unwrap_or(entry.message);
            let is_routine = ROUTINE_REMARKS.iter().any(|start| remark.starts_with(start));
            // Only systemd knows why a program could not be run, or a job was dropped.
            let is_cause =
                ["Failed", "Executable", "Job "].iter().any(|start| remark.starts_with(start))
                    || ["cycle", "ondition check", "OOM killer"]
                        .iter()
                        .any(|word| remark.contains(word));
            let tone = if is_cause { Tone::Error } else { Tone::Notice };
            quoter.quote_as(tone, Some(remark).filter(|_| !is_routine)?, entry.at_ns, scrubber)
        } else {
            quoter.quote(&Line::parse(entry.message), None, entry.at_ns, scrubber)
        }
    }
}

/// One kubelet process's lines, as fields and quotes.
pub struct KubeletLog {
    quoter: Quoter,
    /// What was recorded in the last second: a kubelet can repeat itself many times in one.
    recent: Vec<(Nanos, LogLine)>,
}

impl Default for KubeletLog {
    fn default() -> Self {
        Self { quoter: Quoter::new(Party::Kubelet), recent: Vec::new() }
    }
}

impl KubeletLog {
    pub fn read(
        &mut self,
        line: &Line,
        at_ns: Nanos,
        scrubber: &Scrubber,
    ) -> impl Iterator<Item = Kind> + use<> {
        let meaning = log::interpret(line);
        let quote = self.quoter.quote(line, meaning.as_ref(), at_ns, scrubber);
        let meaning = meaning.filter(|meaning| {
            self.recent.retain(|(since_ns, _)| at_ns - since_ns < SECOND);
            let is_new = self.recent.iter().all(|(_, earlier)| earlier != meaning);
            self.recent.extend(is_new.then(|| (at_ns, meaning.clone())));
            is_new || matches!(meaning.topic, Topic::RegisterAttempt | Topic::RegisterFailed)
        });
        meaning
            .map(|meaning| Kind::Log(Box::new(meaning)))
            .into_iter()
            .chain(quote.map(|quote| Kind::Quote(Box::new(quote))))
    }
}

struct Run {
    pid: u32,
    last_ns: Nanos,
    log: KubeletLog,
    has_failed: bool,
}

/// Rebuilds the runs of a kubelet from the entries of its unit, in order of time.
#[derive(Default)]
pub struct Runs {
    current: Option<Run>,
}

impl Runs {
    pub fn is_a_kubelets(entry: &Entry<'_>) -> bool {
        layout::LOG_TAGS.contains(&entry.identifier)
    }

    /// The events that an entry gives, each with its time and pid.
    pub fn read(&mut self, entry: &Entry<'_>, line: &Line, scrubber: &Scrubber) -> Vec<Event> {
        if let Some(exit) = entry.main_exit() {
            return self.end(exit, Some(entry.at_ns)).into_iter().collect();
        }
        let Some(pid) = entry.pid.filter(|_| Self::is_a_kubelets(entry)) else { return Vec::new() };
        let mut events = Vec::new();
        if self.current.as_ref().is_none_or(|run| run.pid != pid) {
            events.extend(self.end(Exit { exit_code: None, signal: None }, None));
            let flags = flags::parse(entry.command_line.replace(' ', "\0").as_bytes()).flags;
            let process = Process {
                comm: entry.identifier.to_owned(),
                namespace_pid: pid,
                privileged: true,
                flags_incomplete: flags.is_empty(),
                flags,
                ..Process::default()
            };
            events.push(rebuilt(entry.at_ns, pid, Kind::Exec(Box::new(process))));
        }
        let run = self.current.get_or_insert_with(|| Run {
            pid,
            last_ns: entry.at_ns,
            log: KubeletLog::default(),
            has_failed: false,
        });
        run.last_ns = run.last_ns.max(entry.at_ns);
        for kind in run.log.read(line, run.last_ns, scrubber) {
            run.has_failed |= matches!(&kind, Kind::Log(line) if line.topic == Topic::Fatal);
            events.push(rebuilt(run.last_ns, pid, kind));
        }
        events
    }

    fn end(&mut self, exit: Exit, at_ns: Option<Nanos>) -> Option<Event> {
        let run = self.current.take()?;
        Some(rebuilt(at_ns.unwrap_or(run.last_ns).max(run.last_ns), run.pid, Kind::Exit(exit)))
    }

    /// The end of a last run that is known to be over, or whose last words show that.
    pub fn finish(mut self, is_over: bool) -> Option<Event> {
        let has_failed = self.current.as_ref()?.has_failed;
        self.end(Exit { exit_code: None, signal: None }, None).filter(|_| is_over || has_failed)
    }
}

fn rebuilt(at_ns: Nanos, pid: u32, kind: Kind) -> Event {
    Event::new(Source::Log, at_ns, kind).by(pid).with_basis(Basis::Rebuilt)
}
