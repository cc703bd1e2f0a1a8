//! Quotes the kernel's errors and each unit that is late or has failed, and reads the runtime's pulls. The kubelet has its own source.

pub mod past_runs;

use std::{cell::RefCell, collections::BTreeMap, io, ops::ControlFlow, path::Path, time::Duration};

use decode::{
    config,
    files::Root,
    journal::{Runs, Transcript},
    layout,
    log::Line,
    runtime_log,
};
use events::{Event, Kind, Nanos, Party, SECOND, Source};

use super::{
    Observer, Sink, Wiring,
    attention::{Attention, Late},
    beat::Beat,
    cgroup, clock, discovery,
    journalctl::{Entry, Journal, unit_matches},
    secrets,
    tail::Tail,
};

const MAX_RUNTIME_ENTRIES: usize = 10_000;
const MAX_UNITS: usize = 24;
/// How far back a unit is read when it turns out to be late.
const PAST_LINES: &str = "--lines=400";
const KERNEL_ERRORS: [&str; 5] =
    ["_TRANSPORT=kernel", "PRIORITY=0", "PRIORITY=1", "PRIORITY=2", "PRIORITY=3"];
const RETRY: Duration = Duration::from_secs(2);
/// A unit is followed for this long after it was last late, for its last words.
const LINGER: Nanos = 10 * SECOND;
const OUTPUT_BYTES: u64 = 8 << 10;

pub struct JournalSource;

struct Follower {
    sink: Sink,
    wiring: Wiring,
    transcript: Transcript,
    /// The last entry that was read of each unit, and of the kernel under the empty name.
    read_ns: BTreeMap<String, Nanos>,
    /// When each unit that is followed was last late.
    followed: BTreeMap<String, Nanos>,
    cloud_init_output: Tail,
    /// The last of the runtime's entries that was read for pulls.
    pulls_read_ns: Option<Nanos>,
}

impl Observer for JournalSource {
    const SOURCE: Source = Source::Journal;

    async fn observe(sink: Sink, wiring: Wiring) {
        let mut follower = Follower {
            sink,
            wiring,
            transcript: Transcript::default(),
            read_ns: BTreeMap::new(),
            followed: BTreeMap::new(),
            cloud_init_output: Tail::from_last(OUTPUT_BYTES),
            pulls_read_ns: None,
        };
        let mut pause = RETRY;
        loop {
            if let Err(error) = follower.follow().await {
                follower.sink.status(Err(format!("cannot read the journal: {error}")));
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(30 * RETRY);
            }
        }
    }
}

fn late_units(attention: &Attention) -> Vec<(String, Option<String>)> {
    let unit = |late| {
        if let Late::Party(Party::Unit(name), cgroup) = late { Some((name, cgroup)) } else { None }
    };
    attention.current().into_iter().filter_map(unit).collect()
}

impl Follower {
    fn take(&mut self, entry: &Entry) {
        let entry = entry.decoded();
        self.take_pull(&entry);
        let name = if entry.is_the_kernels() { "" } else { entry.unit.unwrap_or_default() };
        let Some(read_ns) = self.read_ns.get_mut(name).filter(|read_ns| **read_ns < entry.at_ns)
        else {
            return;
        };
        *read_ns = entry.at_ns;
        if Runs::is_a_kubelets(&entry) && layout::UNITS.contains(&name) {
            return;
        }
        if let Some(pid) = entry.pid.filter(|_| !entry.is_systemds()) {
            secrets::learn_process(&self.sink, pid);
        }
        let quote = self.transcript.quote(&entry, &self.sink.scrubber());
        quote.into_iter().for_each(|quote| {
            self.sink.send_dated(self.sink.event(entry.at_ns, Kind::Quote(Box::new(quote))))
        });
    }

    fn take_pull(&mut self, entry: &decode::journal::Entry<'_>) {
        if runtime_log::TAGS.contains(&entry.identifier)
            && self.pulls_read_ns < Some(entry.at_ns)
            && entry.message.contains("Pull")
        {
            self.pulls_read_ns = Some(entry.at_ns);
            let pull = runtime_log::pull(&Line::parse(entry.message), &self.sink.scrubber());
            pull.into_iter().for_each(|pull| {
                self.sink.send_dated(self.sink.event(entry.at_ns, Kind::Pull(Box::new(pull))))
            });
        }
    }

    /// Reads the start of the runtime's log, where a start's pulls are, if it is there yet.
    async fn catch_up_on_pulls(&mut self, journal: &Journal, matches: &[String]) -> io::Result<()> {
        let since = self.pulls_read_ns.map(|_| PAST_LINES.to_owned());
        let (arguments, mut left) =
            ([Vec::from_iter(since), matches.to_vec()].concat(), MAX_RUNTIME_ENTRIES);
        let each = |entry: Entry| {
            self.take_pull(&entry.decoded());
            left -= 1;
            if left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        journal.query(&arguments)?.read(each).await?;
        self.pulls_read_ns.get_or_insert(Nanos::MIN);
        Ok(())
    }

    async fn catch_up(
        &mut self,
        journal: &Journal,
        name: &str,
        matches: &[String],
    ) -> io::Result<()> {
        self.read_ns.entry(name.to_owned()).or_insert(Nanos::MIN);
        let arguments = [&[PAST_LINES.to_owned()], matches].concat();
        let each = |entry: Entry| {
            self.take(&entry);
            ControlFlow::Continue(())
        };
        journal.query(&arguments)?.read(each).await.map(drop)
    }

    /// With no kubelet alive, only the journal knows how the last ones ended.
    async fn rebuild_dead_kubelet(&self, journal: &Journal, unit: &str) -> io::Result<()> {
        let was_alive = self
            .wiring
            .contexts
            .borrow()
            .as_ref()
            .is_some_and(|it| it.kubelet.started_ns < self.sink.began_ns());
        if was_alive
            || self.read_ns.contains_key(unit)
            || !self.wiring.attention.current().contains(&Late::FailedKubelet)
            || !layout::UNITS.contains(&unit)
        {
            return Ok(());
        }
        let mut runs = past_runs::read(journal, unit, self.sink.began_ns(), &self.sink).await?;
        let flags = runs.iter().rev().find_map(|run| match &run.first()?.kind {
            Kind::Exec(process) if !process.flags.is_empty() => Some(process.flags.clone()),
            _ => None,
        });
        if let Some(flags) = flags {
            let settings = config::discover(&Root::default(), "/", &flags);
            secrets::learn_kubelet(&self.sink, Default::default(), settings.clone());
            // Again, now that the scrubber knows what they may have printed.
            runs = past_runs::read(journal, unit, self.sink.began_ns(), &self.sink).await?;
            if let Some(run) = runs.last_mut() {
                run.insert(1, Event { kind: Kind::Config(Box::new(settings)), ..run[0].clone() });
            }
        }
        past_runs::report(&self.sink, runs);
        Ok(())
    }

    /// cloud-init sends what the site's scripts print to a file.
    fn read_cloud_init_output(&mut self) {
        let Some(unit) = self.followed.keys().rfind(|unit| unit.starts_with("cloud-")) else {
            return;
        };
        let root = discovery::root(&self.wiring.contexts);
        let written_ns = root
            .find(layout::CLOUD_INIT_OUTPUT)
            .and_then(|file| file.metadata())
            .map(|it| clock::changed_ns(&it));
        let (Ok(at_ns), transcript, sink) = (written_ns, &mut self.transcript, &self.sink) else {
            return;
        };
        // The file may not be there yet.
        let _ =
            self.cloud_init_output.lines(&root, Path::new(layout::CLOUD_INIT_OUTPUT), |message| {
                let entry = decode::journal::Entry {
                    at_ns,
                    unit: Some(unit),
                    message,
                    ..Default::default()
                };
                let quote = transcript.quote(&entry, &sink.scrubber());
                quote.into_iter().for_each(|quote| {
                    sink.send_dated(sink.event(at_ns, Kind::Quote(Box::new(quote))))
                });
            });
    }

    /// Returns when the set of units has to change.
    async fn follow(&mut self) -> io::Result<()> {
        let journal = self.wiring.contexts.borrow().as_deref().map(Journal::of).unwrap_or_default();
        let (root, kernel) =
            (discovery::root(&self.wiring.contexts), KERNEL_ERRORS.map(str::to_owned));
        let pending = self.wiring.pending.begin();
        self.sink.status(Ok(()));
        let runtime = runtime_log::TAGS.map(|tag| format!("SYSLOG_IDENTIFIER={tag}"));
        self.catch_up_on_pulls(&journal, &runtime).await?;
        for (unit, cgroup) in late_units(&self.wiring.attention) {
            if self.followed.len() < MAX_UNITS
                && self.followed.insert(unit.clone(), clock::now()).is_none()
            {
                let pids = cgroup.iter().flat_map(|cgroup| cgroup::pids(&root, cgroup));
                pids.for_each(|pid| secrets::learn_process(&self.sink, pid));
                self.rebuild_dead_kubelet(&journal, &unit).await?;
                self.catch_up(&journal, &unit, &unit_matches([&*unit])).await?;
            }
        }
        if !self.read_ns.contains_key("") {
            self.catch_up(&journal, "", &kernel).await?;
        }
        self.read_cloud_init_output();
        drop(pending);

        let mut arguments = [
            &["--follow".to_owned(), "--lines=100".to_owned()][..],
            &kernel,
            &["+".to_owned()],
            &runtime,
        ]
        .concat();
        if !self.followed.is_empty() {
            arguments.push("+".to_owned());
            arguments.extend(unit_matches(self.followed.keys().map(String::as_str)));
        }
        let (query, mut changes) = (journal.query(&arguments)?, self.wiring.attention.changes());
        let this = RefCell::new(self);
        let until_outdated = async {
            let mut beat = Beat::of_this_runtime();
            while this.borrow_mut().is_current() {
                beat.rest_until(changes.changed(), RETRY).await;
                this.borrow_mut().read_cloud_init_output();
            }
        };
        tokio::select! {
            ended = query.read(|entry| { this.borrow_mut().take(&entry); ControlFlow::Continue(()) }) => ended.and(Err(io::Error::other("journalctl ended"))),
            () = until_outdated => Ok(()),
        }
    }

    /// Whether the units that are followed are still the late ones.
    fn is_current(&mut self) -> bool {
        let (now_ns, before, mut has_new) = (clock::now(), self.followed.len(), false);
        for (unit, _) in late_units(&self.wiring.attention) {
            match self.followed.get_mut(&unit) {
                Some(late_ns) => *late_ns = now_ns,
                None => has_new |= before < MAX_UNITS,
            }
        }
        self.followed.retain(|_, late_ns| now_ns - *late_ns < LINGER);
        !has_new && self.followed.len() == before
    }
}
