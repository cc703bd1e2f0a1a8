//! Reads the journal through the node's own `journalctl`, which always understands that node's files.

use std::{fs::File, io, ops::ControlFlow, os::fd::AsFd, process::Stdio, sync::Arc};

use events::Nanos;
use rustix::{
    process::{Signal, set_parent_process_death_signal},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::{Lines, MAX_LINE_BYTES, RETRY, Reader, history};
use crate::live::source::{clock, discovery::KubeletContext};

/// A message that is not text arrives as a list of numbers, four times as long.
const MAX_ENTRY_BYTES: usize = 5 * MAX_LINE_BYTES;

#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "__CURSOR")]
    pub cursor: String,
    #[serde(rename = "__MONOTONIC_TIMESTAMP")]
    monotonic_us: String,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    unix_us: String,
    #[serde(rename = "MESSAGE")]
    message: Message,
    #[serde(rename = "_PID", default)]
    pub pid: String,
    #[serde(rename = "SYSLOG_IDENTIFIER")]
    pub identifier: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    Bytes(Vec<u8>),
}

impl Entry {
    pub fn at_ns(&self) -> Nanos {
        clock::from_monotonic_us(self.monotonic_us.parse().unwrap_or_default())
    }

    pub fn message(&self) -> &[u8] {
        match &self.message {
            Message::Text(text) => text.as_bytes(),
            Message::Bytes(bytes) => bytes,
        }
    }

    pub fn give_to(&self, reader: &Reader) {
        let unix_ns = self.unix_us.parse::<Nanos>().unwrap_or_default().saturating_mul(1000);
        reader.line(self.message(), self.at_ns(), Some(unix_ns));
    }
}

pub struct Journal {
    /// The kubelet's mount namespace, when that has a journal and is not kstrace's.
    mounts: Option<File>,
    /// Selects the kubelet's entries.
    pub own: String,
}

pub struct Query(Child);

impl Journal {
    fn of(node: &KubeletContext) -> Self {
        let kubelet = &node.kubelet;
        let has_own = !kubelet.shares_mounts() && node.root.find("/run/systemd/journal").is_ok();
        let mounts =
            has_own.then(|| File::open(format!("/proc/{}/ns/mnt", kubelet.pid)).ok()).flatten();
        let pid = if mounts.is_some() { kubelet.process.namespace_pid } else { kubelet.pid };
        Self { mounts, own: format!("_PID={pid}") }
    }

    pub fn query(&self, arguments: &[&str]) -> io::Result<Query> {
        let mut command = Command::new("journalctl");
        command
            .args([
                "--boot",
                "--all",
                "--quiet",
                "--output=json",
                "--output-fields=MESSAGE,_PID,SYSLOG_IDENTIFIER",
            ])
            .args(arguments);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        command.env_remove("NOTIFY_SOCKET");
        let mounts = self.mounts.as_ref().map(File::try_clone).transpose()?;
        let prepare = move || {
            // It covers a `kill -9` of kstrace.
            set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(mounts.iter().try_for_each(|mounts| {
                move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))
            })?)
        };
        // SAFETY: the closure only makes syscalls, and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        command.spawn().map(Query)
    }
}

impl Query {
    /// Says whether `each` broke off before the end.
    pub async fn read(
        mut self,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> io::Result<bool> {
        let mut stdout = self.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut lines, mut buffer, mut is_done) =
            (Lines::default(), vec![0; MAX_LINE_BYTES], false);
        while !is_done && let length @ 1.. = stdout.read(&mut buffer).await? {
            lines.feed(&buffer[..length], MAX_ENTRY_BYTES, |json| {
                is_done = is_done
                    || serde_json::from_slice(json).is_ok_and(|entry| each(entry).is_break());
            });
        }
        Ok(is_done)
    }
}

pub async fn follow(reader: Reader, node: Arc<KubeletContext>) {
    let journal = Journal::of(&node);
    let mut position = "--lines=all".to_owned();
    if node.kubelet.started_ns < reader.sink.began_ns() {
        position = history::rebuild(&journal, &reader, &node.kubelet)
            .await
            .unwrap_or_else(|_| "--lines=0".to_owned());
    }
    let mut pause = RETRY;
    loop {
        let read = async {
            let query = journal.query(&["--follow", &position, &journal.own])?;
            reader.sink.status(Ok(()));
            let each = |entry: Entry| {
                entry.give_to(&reader);
                position = format!("--after-cursor={}", entry.cursor);
                ControlFlow::Continue(())
            };
            query.read(each).await
        };
        let reason = match read.await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                "journalctl is not installed; if the kubelet's log is in a file, pass --kubelet-log"
                    .to_owned()
            }
            Err(error) => format!("cannot run journalctl: {error}"),
            Ok(_) => "journalctl ended; the journal may not be there yet".to_owned(),
        };
        reader.sink.status(Err(reason));
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(60 * RETRY);
    }
}
