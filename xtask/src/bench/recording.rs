//! kstrace alone: loss, memory and idle cost while it records.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use super::{
    Bench,
    load::Load,
    table::Table,
    tracer::{self, Tool, Tracer},
};
use crate::host;

const RATE: u32 = 200_000;
const MILLION: u32 = 1_000_000;
/// The lab's kubeadm control plane makes about 70 calls a second; a busy node makes more.
const IDLE_RATE: u32 = 100;
const IDLE_SECONDS: u32 = 15;
const ATTACH_LIMIT_MB: f64 = 150.0;

struct Outcome {
    file: PathBuf,
    memory: f64,
    kept: u64,
    lost: u64,
    rate: f64,
}

fn record(bench: &Bench, name: &str, count: u32, rate: u32, stalled: bool) -> Result<Outcome> {
    let mut load = Load::start()?;
    let tracer = Tracer::start(bench, Tool::Kstrace, &mut load, name)?;
    let signal = |signal| {
        if stalled { kill_process(Pid::from_child(&tracer.child), signal) } else { Ok(()) }
    };
    signal(Signal::STOP)?;
    let each_ns = load.opens(count, rate)?;
    signal(Signal::CONT)?;
    let (file, memory) = (tracer.output.clone(), tracer::peak_memory(&tracer.child)?);
    let kept = tracer.stop(bench)?;
    Ok(Outcome { file, memory, kept: kept.opens, lost: kept.lost, rate: 1e9 / each_ns })
}

/// Returns recordings of one million events and of ten million.
pub fn measure(bench: &Bench, table: &mut Table) -> Result<[PathBuf; 2]> {
    host::step("loss and memory");
    let short = record(bench, "short.kst", MILLION, RATE, false)?;
    let long = record(bench, "long.kst", 10 * MILLION, RATE, false)?;
    let found = format!("{} lost, {} kept, at {:.0} a second", long.lost, long.kept, long.rate);
    let holds = long.kept == u64::from(10 * MILLION) && long.rate >= f64::from(RATE) * 0.99;
    table.target("loss at 200,000 opens a second, for 50 s", found, "none", holds);
    let burst = record(bench, "burst.kst", 100_000, 0, false)?;
    table.target(
        "loss in a burst of 100,000",
        format!("{} lost, at {:.0} a second", burst.lost, burst.rate),
        "none",
        burst.kept == 100_000,
    );
    let flood = record(bench, "flood.kst", 300_000, 0, true)?;
    let found = format!("{} kept + {} lost", flood.kept, flood.lost);
    table.target(
        "300,000 opens while kstrace is stopped",
        found,
        "sum is exact",
        flood.kept + flood.lost == 300_000,
    );
    let found = format!("{:.1} MB; {:.1} MB ten times as long", short.memory, long.memory);
    table.target(
        "peak memory of `record`, maps included",
        found,
        "40 MB, flat",
        long.memory < 40.0 && long.memory < short.memory * 1.1,
    );

    attach_memory(bench, table)?;
    idle_cpu(bench, table)?;
    let size =
        std::fs::metadata(host::root().join("tracer/tests/recordings/kubeadm-init.kst"))?.len();
    table.target(
        "the lab's recording of a `kubeadm init`",
        format!("{} kB", size / 1000),
        "1 MB",
        size < 1_000_000,
    );
    Ok([short.file, long.file])
}

fn attach_memory(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut load = Load::start()?;
    let mut attach = Command::new(&bench.kstrace);
    let mut attach = attach
        .args(["attach", "--pid", &load.pid()])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    thread::sleep(Duration::from_secs(1));
    let mut after = |opens| load.opens(opens, RATE).and_then(|_| tracer::peak_memory(&attach));
    let peaks = after(MILLION).and_then(|first| Ok((first, after(2 * MILLION)?)));
    let with_long_paths = load.open_distinct(120_000, RATE / 10).and_then(|_| {
        thread::sleep(Duration::from_secs(1));
        tracer::peak_memory(&attach)
    });
    attach.kill()?;
    attach.wait()?;
    let (first, later) = peaks?;
    let found = format!("{first:.0} MB after 1 million events, {later:.0} MB after 3 million");
    table.target(
        "memory of `attach`",
        found,
        &format!("{ATTACH_LIMIT_MB} MB"),
        later < ATTACH_LIMIT_MB,
    );
    let peak = with_long_paths?;
    table.target(
        "the same after 120,000 distinct paths of 2 kB",
        format!("{peak:.0} MB"),
        &format!("{ATTACH_LIMIT_MB} MB"),
        peak < ATTACH_LIMIT_MB,
    );
    Ok(())
}

fn idle_cpu(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut load = Load::start()?;
    let tracer = Tracer::start(bench, Tool::Kstrace, &mut load, "idle.kst")?;
    load.opens(IDLE_RATE, IDLE_RATE)?;
    let (began, before) = (Instant::now(), tracer::cpu(&tracer.child)?);
    load.opens(IDLE_RATE * IDLE_SECONDS, IDLE_RATE)?;
    let percent = (tracer::cpu(&tracer.child)? - before).as_secs_f64() * 100.0
        / began.elapsed().as_secs_f64();
    table.target(
        &format!("CPU at {IDLE_RATE} events a second"),
        format!("{percent:.2}% of a core"),
        "0.3%",
        percent < 0.3,
    );
    tracer.stop(bench).map(drop)
}
