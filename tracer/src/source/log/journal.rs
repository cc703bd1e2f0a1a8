//! Follows the journal through `journalctl`, which always understands its own host's files.

use std::{io, process::Stdio};

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::Deserialize;
use tokio::{io::AsyncReadExt, process::Command};

use super::{Lines, MAX_LINE_BYTES, RETRY, Reader};
use crate::{event::Nanos, source::clock};

/// A message that is not text arrives as a list of numbers, four times as long.
const MAX_ENTRY_BYTES: usize = 5 * MAX_LINE_BYTES;

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "__CURSOR")]
    cursor: String,
    #[serde(rename = "__MONOTONIC_TIMESTAMP")]
    monotonic_us: String,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    unix_us: String,
    #[serde(rename = "MESSAGE")]
    message: Message,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    Bytes(Vec<u8>),
}

/// With `from_start`, it catches up on what the kubelet logged before `journalctl` was ready.
pub async fn follow(reader: Reader, from_start: bool) {
    let mut position = if from_start { "--lines=all" } else { "--lines=0" }.to_owned();
    let mut pause = RETRY;
    loop {
        let reason = match read(&reader, &mut position).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                "journalctl is not installed; if the kubelet's log is in a file, pass --kubelet-log"
                    .to_owned()
            }
            Err(error) => format!("cannot run journalctl: {error}"),
            Ok(()) => "journalctl ended; the journal may not be there yet".to_owned(),
        };
        reader.sink.status(Err(reason));
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(60 * RETRY);
    }
}

async fn read(reader: &Reader, position: &mut String) -> io::Result<()> {
    let mut command = Command::new("journalctl");
    command.args([
        "--follow",
        "--boot",
        "--all",
        "--quiet",
        "--output=json",
        "--output-fields=MESSAGE",
        position,
    ]);
    command.arg(format!("_PID={}", reader.pid));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .kill_on_drop(true);
    // SAFETY: the closure makes one syscall, and allocates nothing. It covers a `kill -9` of kstrace.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let mut child = command.spawn()?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    reader.sink.status(Ok(()));
    let (mut lines, mut buffer) = (Lines::default(), vec![0; MAX_LINE_BYTES]);
    loop {
        let length = stdout.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        let now = clock::anchor();
        lines.feed(&buffer[..length], MAX_ENTRY_BYTES, |json| {
            let Ok(entry) = serde_json::from_slice::<Entry>(json) else { return };
            let nanos =
                |micros: &str| micros.parse::<Nanos>().unwrap_or_default().saturating_mul(1000);
            let received_ns = nanos(&entry.monotonic_us).clamp(0, now.monotonic_ns) + now.boot_ns
                - now.monotonic_ns;
            let message = match &entry.message {
                Message::Text(text) => text.as_bytes(),
                Message::Bytes(bytes) => bytes,
            };
            reader.line(message, received_ns, nanos(&entry.unix_us));
            *position = format!("--after-cursor={}", entry.cursor);
        });
    }
}
