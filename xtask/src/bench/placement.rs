//! How far the time that kstrace gives to an endpoint's first good answer is from the truth.
//! The servers are the benchmark's own, so it knows when each turned good.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{self, AddressFamily, SocketType},
    time::{ClockId, clock_gettime},
};
use serde_json::Value;

use super::{
    Bench,
    load::Load,
    table::{Samples, Table},
    tracer::Tracer,
};
use crate::host;

const LIMIT_MS: f64 = 50.0;
const SERVERS: u32 = 24;
/// The servers turn good in turn, over longer than a request's timeout and the pause after it.
const STEP: Duration = Duration::from_millis(307);
const LEAD: Duration = Duration::from_secs(2);
const WAKING: Duration = Duration::from_millis(200);
const BACKLOG: i32 = 16;

/// What a server does until it turns good.
#[derive(Clone, Copy)]
enum Before {
    Closed,
    Failing,
    /// It has bound its port and does not serve yet, as the control plane's programs do.
    Silent,
    /// It is silent, and then fails for a moment, as an API server does.
    Waking,
}

/// The clock of a recording's events.
fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

fn sleep_until(time: Duration) {
    thread::sleep(time.saturating_sub(now()));
}

fn answer(mut stream: &TcpStream, good_at: Duration) -> io::Result<()> {
    for line in BufReader::new(stream).lines() {
        if line?.is_empty() {
            let status = if now() < good_at { 500 } else { 200 };
            stream.write_all(
                format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").as_bytes(),
            )?;
        }
    }
    Ok(())
}

/// Gives the server's URL. Its threads last as long as the benchmark.
fn serve(before: Before, good_at: Duration) -> Result<String> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
    let listener = TcpListener::from(socket);
    let url = format!("http://{}/", listener.local_addr()?);
    let (listens_at, serves_at) = match before {
        Before::Closed => (good_at, good_at),
        Before::Failing => (Duration::ZERO, Duration::ZERO),
        Before::Silent => (Duration::ZERO, good_at),
        Before::Waking => (Duration::ZERO, good_at - WAKING),
    };
    thread::spawn(move || -> io::Result<()> {
        sleep_until(listens_at);
        net::listen(&listener, BACKLOG)?;
        sleep_until(serves_at);
        loop {
            let (stream, _) = listener.accept()?;
            thread::spawn(move || answer(&stream, good_at));
        }
    });
    Ok(url)
}

/// For each server, how long after it turned good the recording says so, in milliseconds.
fn errors(bench: &Bench, before: Before) -> Result<Samples> {
    let (load, first) = (Load::start()?, now() + LEAD);
    let times: Vec<_> = (0..SERVERS).map(|index| first + index * STEP).collect();
    let urls = times.iter().map(|time| serve(before, *time)).collect::<Result<Vec<_>>>()?;
    let probes = urls.iter().enumerate().map(|(index, url)| format!("--probe=p{index}={url}"));
    let tracer = Tracer::record(bench, &load, "placement.kst", probes)?;
    let recording = tracer.output.clone();
    sleep_until(first + SERVERS * STEP + LEAD);
    tracer.stop(bench)?;

    let export =
        Command::new(&bench.kstrace).args(["export", "--all-events"]).arg(recording).output()?;
    ensure!(export.status.success(), "{}", String::from_utf8_lossy(&export.stderr));
    let timeline: Value = serde_json::from_slice(&export.stdout)?;
    let events = timeline["events"].as_array().context("the export has no events")?;
    let error = |(url, good_at): (&String, &Duration)| {
        let good = events.iter().find(|event| event["url"] == **url && event["answer"] == "ok");
        let at_ns = good.and_then(|event| event["at_ns"].as_u64());
        let at = Duration::from_nanos(at_ns.with_context(|| format!("{url} was never good"))?);
        Ok(at.abs_diff(*good_at).as_secs_f64() * 1e3)
    };
    Ok(Samples(urls.iter().zip(&times).map(error).collect::<Result<_>>()?))
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    host::step("the time of an endpoint's first good answer");
    for (before, measure) in [
        (Before::Closed, "error in the time that an endpoint turned good, from a closed port"),
        (Before::Failing, "the same, from a failing answer"),
        (Before::Silent, "the same, from a port that is open and silent"),
        (Before::Waking, "the same, from silence and then a failing answer"),
    ] {
        let errors = errors(bench, before)?;
        table.target(measure, format!("{errors} ms"), "50 ms", errors.max() <= LIMIT_MS);
    }
    Ok(())
}
