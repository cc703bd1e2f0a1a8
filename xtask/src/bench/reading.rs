//! `stats`, `report` and the TUI on large recordings.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};
use serde_json::Value;

use super::{
    Bench,
    table::{Samples, Table},
};
use crate::host;

/// Each view's number, and a key that changes what it shows.
const KEYS: &str = "1+-+-7+-+-3+-+-6jkjk2?x?x5jkjk4jkjkGgGg";

pub struct Run {
    pub seconds: f64,
    /// Its peak resident size.
    pub megabytes: f64,
}

/// kstrace, under a program that notes its peak resident size.
pub struct Timed {
    pub command: Command,
    peak: PathBuf,
}

impl Timed {
    pub fn new(bench: &Bench) -> Self {
        let (mut command, peak) = (Command::new("time"), bench.path("peak"));
        command.args(["--quiet", "--format=%M", "--output"]).arg(&peak).arg(&bench.kstrace);
        Self { command, peak }
    }

    pub fn megabytes(&self) -> Result<f64> {
        Ok(std::fs::read_to_string(&self.peak)?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

/// Runs a command that reads a file.
pub fn run_on(bench: &Bench, command: &str, file: &Path) -> Result<Run> {
    let (began, mut timed) = (Instant::now(), Timed::new(bench));
    let output = timed.command.arg(command).arg(file).output()?;
    // `check` says with 1 that it has read the file, and found a fault.
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(Run { seconds: began.elapsed().as_secs_f64(), megabytes: timed.megabytes()? })
}

pub fn peak_of_readers(bench: &Bench, file: &Path) -> Result<f64> {
    let peaks = ["report", "why", "check", "stats"]
        .map(|command| Ok(run_on(bench, command, file)?.megabytes));
    Ok(Samples(peaks.into_iter().collect::<Result<_>>()?).max())
}

/// Links to the lab's `kubeadm init`, which is among its largest recordings.
fn stats(bench: &Bench, table: &mut Table) -> Result<()> {
    let dir = bench.path("boots");
    std::fs::create_dir(&dir)?;
    for number in 0..1000 {
        std::os::unix::fs::symlink(
            host::root().join("tracer/tests/recordings/kubeadm-init.kst"),
            dir.join(number.to_string()),
        )?;
    }
    let began = Instant::now();
    ensure!(
        Command::new(&bench.kstrace).arg("stats").arg(dir).output()?.status.success(),
        "stats failed"
    );
    let seconds = began.elapsed().as_secs_f64();
    table.target("`stats` on 1,000 boots", format!("{seconds:.1} s"), "20 s", seconds < 20.0);
    Ok(())
}

/// The timeline of a lab's start, with all that tells of its one static pod repeated under other names.
fn with_pods(bench: &Bench, pods: usize) -> Result<PathBuf> {
    let original = host::root().join("tracer/tests/recordings/manifest-in-time.kst");
    let mut timeline: Value = serde_json::from_slice(
        &Command::new(&bench.kstrace).arg("export").arg(original).output()?.stdout,
    )?;
    let uid = timeline["pods"][0]["uid"].as_str().context("the recording has no pod")?.to_owned();
    let events = timeline["events"].as_array_mut().context("the recording has no events")?;
    let of_the_pod: Vec<String> = events
        .iter()
        .map(Value::to_string)
        .filter(|text| text.contains("web") || text.contains(&uid))
        .collect();
    for number in 1..pods {
        for text in &of_the_pod {
            let mut event: Value = text
                .replace("web", &format!("web{number}"))
                .replace(&uid, &format!("{number:032x}"))
                .parse()?;
            event["id"] = (1_000_000 + events.len()).into();
            events.push(event);
        }
    }
    let file = bench.path(&format!("pods-{pods}.json"));
    std::fs::write(&file, timeline.to_string())?;
    Ok(file)
}

pub fn many_pods(bench: &Bench, table: &mut Table) -> Result<()> {
    let time = |pods| {
        let file = with_pods(bench, pods)?;
        anyhow::Ok(
            Samples(
                (0..3)
                    .map(|_| Ok(run_on(bench, "report", &file)?.seconds))
                    .collect::<Result<_>>()?,
            )
            .median(),
        )
    };
    let ratio = time(2000)? / time(200)?;
    table.target(
        "`report` on 2,000 static pods, against 200",
        format!("{ratio:.1} times as long"),
        "12",
        ratio <= 12.0,
    );
    Ok(())
}

pub fn measure(bench: &Bench, recordings: &[PathBuf; 2], table: &mut Table) -> Result<()> {
    host::step("stats, report and the TUI");
    stats(bench, table)?;
    let report = |recording: &PathBuf| run_on(bench, "report", recording).map(|run| run.seconds);
    let peak = peak_of_readers(bench, &recordings[1])?;
    table.target(
        "memory of `report`, `why`, `check` and `stats` on 10,000,000 events",
        format!("{peak:.0} MB"),
        "100 MB",
        peak < 100.0,
    );
    let [mut small, mut large] = [Samples::default(), Samples::default()];
    for _ in 0..3 {
        small.0.push(report(&recordings[0])?);
        large.0.push(report(&recordings[1])?);
    }
    table.target(
        "`report` on 1,000,000 events",
        format!("{small:.2} s"),
        "1 s",
        small.median() < 1.0,
    );
    let ratio = large.median() / small.median();
    table.target(
        "`report` on ten times as many",
        format!("{ratio:.1} times as long"),
        "12",
        ratio <= 12.0,
    );
    let frames = frame_times(bench, &recordings[0])?;
    table.target(
        "a TUI frame over 1,000,000 events, at 200x50",
        format!("{frames:.1} ms"),
        "16 ms",
        frames.max() < 16.0,
    );
    Ok(())
}

/// When the last byte came before the terminal fell quiet.
fn await_frame(terminal: &mut File, patience: Duration) -> Result<Option<Instant>> {
    let (mut last, mut buffer) = (None, [0; 1 << 16]);
    loop {
        let wait =
            Timespec::try_from(if last.is_some() { Duration::from_millis(50) } else { patience })?;
        if poll(&mut [PollFd::new(terminal, PollFlags::IN)], Some(&wait))? == 0
            || terminal.read(&mut buffer)? == 0
        {
            return Ok(last);
        }
        last = Some(Instant::now());
    }
}

/// From a key to the last byte of its frame, in a real terminal.
fn frame_times(bench: &Bench, recording: &Path) -> Result<Samples> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&master)?;
    tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
    let slave = pty::ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    let mut view = Command::new(&bench.kstrace);
    view.arg("view").arg(recording).stdin(slave.try_clone()?).stdout(slave);
    // SAFETY: the closure makes two syscalls, and allocates nothing. They make this terminal the child's own.
    unsafe {
        view.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        })
    };
    let mut view = view.spawn()?;
    let mut terminal = File::from(master);
    await_frame(&mut terminal, Duration::from_secs(30))?;
    await_frame(&mut terminal, Duration::from_secs(2))?;
    let mut times = Samples::default();
    for key in KEYS.bytes() {
        let pressed = Instant::now();
        terminal.write_all(&[key])?;
        times.0.extend(
            await_frame(&mut terminal, Duration::from_secs(5))?
                .map(|drawn| (drawn - pressed).as_secs_f64() * 1e3),
        );
    }
    view.kill()?;
    view.wait()?;
    ensure!(times.0.len() == KEYS.len(), "a key drew no frame");
    Ok(times)
}
