//! Rebuilds from the journal a start that came before the recording.

use std::{cell::RefCell, io, ops::ControlFlow};

use decode::log::{self, Line};
use events::{Exit, Kind, Nanos, Process, START_WINDOW, Topic, text_of};
use tokio::sync::watch;

use super::{
    Reader,
    journal::{Entry, Journal},
};
use crate::live::source::discovery::Kubelet;

const MAX_ENTRIES: usize = 50_000;
const MAX_EARLIER_RUNS: usize = 100;

/// A process that ran before this kubelet, as its entries show it.
struct Earlier {
    pid: u32,
    first_ns: Nanos,
    last_ns: Nanos,
    fatal: Option<Entry>,
}

/// Returns where to follow the journal from.
pub async fn rebuild(journal: &Journal, reader: &Reader, kubelet: &Kubelet) -> io::Result<String> {
    let (mut first, mut position, mut count) = (None, "--lines=all".to_owned(), 0);
    let each = |entry: Entry| {
        count += 1;
        if count > MAX_ENTRIES || entry.at_ns() > kubelet.started_ns + START_WINDOW {
            return ControlFlow::Break(());
        }
        // An earlier process may have had the same pid.
        if entry.at_ns() >= kubelet.started_ns {
            entry.give_to(reader);
            position = format!("--after-cursor={}", entry.cursor);
            first.get_or_insert(entry);
        }
        ControlFlow::Continue(())
    };
    let is_cut = journal.query(&[&journal.own])?.read(each).await?;
    if let Some(first) = first {
        for run in failed_before(journal, &first).await?.iter().rev() {
            report(reader, kubelet, run);
        }
    }
    Ok(if is_cut { "--lines=0".to_owned() } else { position })
}

/// The unbroken series of runs that each ended with a fatal error just before `first`, the last first.
async fn failed_before(journal: &Journal, first: &Entry) -> io::Result<Vec<Earlier>> {
    let Some(identifier) = &first.identifier else { return Ok(Vec::new()) };
    let (mut runs, mut count) = (Vec::<Earlier>::new(), 0);
    let each = |entry: Entry| {
        let (Ok(pid), at_ns, true) = (entry.pid.parse(), entry.at_ns(), entry.pid != first.pid)
        else {
            return ControlFlow::Continue(());
        };
        count += 1;
        if runs.last().is_none_or(|run| run.pid != pid) {
            let next_ns = runs.last().map_or(first.at_ns(), |run| run.first_ns);
            if runs.last().is_some_and(|run| run.fatal.is_none())
                || runs.len() >= MAX_EARLIER_RUNS
                || next_ns - at_ns > START_WINDOW
            {
                return ControlFlow::Break(());
            }
            runs.push(Earlier { pid, first_ns: at_ns, last_ns: at_ns, fatal: None });
        }
        let Some(run) = runs.last_mut() else { return ControlFlow::Break(()) };
        run.first_ns = at_ns;
        if run.fatal.is_none()
            && log::interpret(&Line::parse(&text_of(entry.message())))
                .is_some_and(|line| line.topic == Topic::Fatal)
        {
            run.fatal = Some(entry);
        }
        // A kubelet that had run for long ended a start of its own.
        if count > MAX_ENTRIES || run.last_ns - at_ns > START_WINDOW {
            run.fatal = None;
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    journal
        .query(&[
            "--reverse",
            &format!("--cursor={}", first.cursor),
            &format!("SYSLOG_IDENTIFIER={identifier}"),
        ])?
        .read(each)
        .await?;
    runs.retain(|run| run.fatal.is_some());
    Ok(runs)
}

fn report(reader: &Reader, kubelet: &Kubelet, run: &Earlier) {
    let sink = &reader.sink;
    let process = Process {
        comm: kubelet.process.comm.clone(),
        namespace_pid: run.pid,
        privileged: true,
        flags_incomplete: true,
        ..Process::default()
    };
    sink.send_dated(sink.event(run.first_ns, Kind::Exec(Box::new(process))).by(run.pid));
    let own = Reader {
        sink: sink.clone(),
        pid: run.pid,
        node_name: watch::Sender::new(None),
        recent: RefCell::default(),
    };
    run.fatal.iter().for_each(|entry| own.line(entry.message(), entry.at_ns(), None));
    sink.send_dated(
        sink.event(run.last_ns, Kind::Exit(Exit { exit_code: None, signal: None })).by(run.pid),
    );
}
