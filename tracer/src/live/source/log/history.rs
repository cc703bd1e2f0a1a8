//! Rebuilds from the journal a start that came before the recording.

use std::{io, ops::ControlFlow};

use events::START_WINDOW;

use super::Reader;
use crate::live::source::{
    discovery::Kubelet,
    journal::past_runs,
    journalctl::{Entry, Journal},
};

const MAX_ENTRIES: usize = 50_000;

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
            reader.entry(&entry);
            position = format!("--after-cursor={}", entry.cursor);
            first.get_or_insert(entry);
        }
        ControlFlow::Continue(())
    };
    let is_cut = journal.query(&[&journal.own])?.read(each).await?;
    if let Some(unit) = first.as_ref().and_then(|first| first.decoded().unit) {
        let earlier = past_runs::read(journal, unit, kubelet.started_ns, &reader.sink).await?;
        past_runs::report(&reader.sink, earlier);
    }
    Ok(if is_cut { "--lines=0".to_owned() } else { position })
}
