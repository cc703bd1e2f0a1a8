//! Follows a kubelet's log in a file, from as far back as this boot.

use std::{path::PathBuf, sync::Arc, time::Duration};

use decode::{
    files::Root,
    journal::Entry,
    layout,
    syslog::{Head, ZONE_STEP},
};
use events::{Nanos, START_WINDOW};

use super::Reader;
use crate::live::source::{beat::Beat, clock, discovery::Kubelet, journal::past_runs, tail::Tail};

/// Lines carry their own times, so this delays only the live view.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SETTLED_INTERVAL: Duration = Duration::from_secs(1);
const PAST_BYTES: u64 = 32 << 20;

/// The lines of this boot, each with its time. A line gives no zone, but the last one was written when the file was.
fn dated(lines: &[String], written_unix_ns: Nanos) -> Vec<Entry<'_>> {
    let local_ns = |head: &Head<'_>| head.stamp.resolve(written_unix_ns);
    let last_ns = lines
        .iter()
        .rev()
        .find_map(|line| Some(local_ns(&Head::parse(line)?)))
        .unwrap_or(written_unix_ns);
    let zone_ns = (last_ns - written_unix_ns + ZONE_STEP / 2).div_euclid(ZONE_STEP) * ZONE_STEP;
    let mut entry = Entry { at_ns: -1, identifier: layout::COMM, ..Entry::default() };
    let entries = lines.iter().map(|message| {
        if let Some(head) = Head::parse(message) {
            entry.at_ns = clock::from_wall(local_ns(&head) - zone_ns);
            entry.pid = decode::syslog::klog(message).and_then(|(_, pid)| pid).or(entry.pid);
        }
        Entry { message, ..entry }
    });
    entries.filter(|entry| entry.at_ns >= 0).collect()
}

/// Rebuilds a start that came before the recording, and the failures before that.
fn read_back(
    reader: &Reader,
    (root, path): (&Root, &PathBuf),
    kubelet: &Kubelet,
    tail: &mut Tail,
) -> std::io::Result<()> {
    let (mut lines, written) = (Vec::new(), root.find(path)?.metadata()?);
    let mut before = usize::MAX;
    while std::mem::replace(&mut before, lines.len()) != lines.len()
        && lines.len() < PAST_BYTES as usize / 64
    {
        tail.lines(root, path, |line| lines.extend(reader.own(line).map(Into::into)))?;
    }
    let now = clock::anchor();
    let entries = dated(&lines, clock::changed_ns(&written) - now.boot_ns + now.unix_ns);
    let (earlier, own) = entries.split_at(
        entries.iter().position(|it| it.at_ns >= kubelet.started_ns).unwrap_or(entries.len()),
    );
    past_runs::report(&reader.sink, past_runs::of(earlier.iter().copied(), &reader.sink));
    for entry in own.iter().take_while(|it| it.at_ns <= kubelet.started_ns + START_WINDOW) {
        reader.take(entry.message, |_| entry.at_ns);
    }
    Ok(())
}

pub async fn follow(
    reader: Reader,
    root: Arc<Root>,
    path: PathBuf,
    kubelet: Kubelet,
    pending: impl Sized,
) {
    let is_late = kubelet.started_ns < reader.sink.began_ns();
    let mut tail = Tail::from_last(if is_late { PAST_BYTES } else { 0 });
    if is_late {
        // A file that cannot be read says so below.
        let _ = read_back(&reader, (&root, &path), &kubelet, &mut tail);
    }
    drop(pending);
    let mut beat = Beat::of_this_runtime();
    loop {
        let now = clock::anchor();
        let read = tail.lines(&root, &path, |line| reader.line(line, now.boot_ns, now.unix_ns));
        reader
            .sink
            .status(read.map_err(|error| format!("cannot read {}: {error}", path.display())));
        beat.rest(if kubelet.is_starting() { POLL_INTERVAL } else { SETTLED_INTERVAL }).await;
    }
}
