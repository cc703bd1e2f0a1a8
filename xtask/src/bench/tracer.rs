//! A running tracer: kstrace or a peer, recording one process's opens to a file.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::fd::{FromRawFd, OwnedFd},
    path::{Path, PathBuf},
    process::{Child, ChildStderr, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    Bench,
    load::{self, Load},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Kstrace,
    Opensnoop,
    Bpftrace,
    Strace,
    Execsnoop,
}

const BPFTRACE: &str = r#"
tracepoint:syscalls:sys_enter_openat /pid == $1/ { @path[tid] = args->filename; @start[tid] = nsecs; }
tracepoint:syscalls:sys_exit_openat /@start[tid]/ {
    printf("%llu %d %d %llu %s\n", nsecs, pid, args->ret, nsecs - @start[tid], str(@path[tid]));
    delete(@path[tid]); delete(@start[tid]);
}"#;

pub struct Tracer {
    tool: Tool,
    pub child: Child,
    pub output: PathBuf,
    said: Option<BufReader<ChildStderr>>,
    pub launch: Duration,
}

/// What a tracer has kept and lost of the load's opens.
pub struct Kept {
    pub opens: u64,
    pub lost: u64,
    pub detach: Duration,
}

impl Tracer {
    pub fn start(bench: &Bench, tool: Tool, load: &mut Load, name: &str) -> Result<Self> {
        let (output, pid) = (bench.path(name), load.pid());
        let _ = fs::remove_file(&output);
        let mut command = Command::new(format!("{tool:?}").to_lowercase());
        match tool {
            Tool::Kstrace => return Self::record(bench, load, name, []),
            Tool::Opensnoop => command
                .args(["--timestamp", "--extended-fields", "--pid", &load.outer_pid])
                .stdout(File::create(&output)?),
            Tool::Bpftrace => {
                command.args(["-q", "-e", BPFTRACE, &load.outer_pid]).stdout(File::create(&output)?)
            }
            Tool::Execsnoop => command.arg("--timestamp").stdout(File::create(&output)?),
            Tool::Strace => command
                .args(["-q", "-f", "-ttt", "-T", "-e", "trace=openat", "-p", &pid, "-o"])
                .arg(&output),
        };
        Self::launch(tool, command.stderr(Stdio::null()), output, |peer| peer.await_peer(load))
    }

    /// Starts kstrace, with more flags.
    pub fn record(
        bench: &Bench,
        load: &Load,
        name: &str,
        flags: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let output = bench.path(name);
        let _ = fs::remove_file(&output);
        let mut command = Command::new(&bench.kstrace);
        command.args(["record", "--pid", &load.pid(), "-o"]).arg(&output).args(flags);
        Self::launch(Tool::Kstrace, command.stderr(Stdio::piped()), output, |tracer| {
            let line = tracer.next_line()?;
            ensure!(line == "kstrace: recording\n", "{line}");
            Ok(())
        })
    }

    fn launch(
        tool: Tool,
        command: &mut Command,
        output: PathBuf,
        await_ready: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let began = Instant::now();
        let mut child = command.spawn().with_context(|| format!("cannot run {tool:?}"))?;
        let said = child.stderr.take().map(BufReader::new);
        let mut tracer = Self { tool, said, child, output, launch: Duration::ZERO };
        await_ready(&mut tracer)?;
        tracer.launch = began.elapsed();
        Ok(tracer)
    }

    fn next_line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.said.as_mut().context("no pipe")?.read_line(&mut line)?;
        Ok(line)
    }

    /// A peer does not say when it is attached, so the load opens a marker until one is recorded.
    fn await_peer(&mut self, load: &mut Load) -> Result<()> {
        for _ in 0..300 {
            let marker = if self.tool == Tool::Execsnoop {
                load.execs(100).map(|_| "/true")
            } else {
                load.open_missing(200).map(|_| load::MARKER)
            }?;
            thread::sleep(Duration::from_millis(100));
            if fs::read_to_string(&self.output).is_ok_and(|text| text.contains(marker)) {
                return Ok(());
            }
            ensure!(
                self.child.try_wait()?.is_none(),
                "{:?} does not run on this kernel",
                self.tool
            );
        }
        anyhow::bail!("{:?} recorded nothing", self.tool)
    }

    pub fn stop(mut self, bench: &Bench) -> Result<Kept> {
        let began = Instant::now();
        kill_process(Pid::from_child(&self.child), Signal::INT)?;
        let summary = if self.tool == Tool::Kstrace { self.next_line()? } else { String::new() };
        self.child.wait()?;
        let detach = began.elapsed();
        let (opens, lost) = match self.tool {
            Tool::Kstrace => {
                let lost =
                    summary.split(" lost)").next().and_then(|before| before.rsplit(' ').next());
                (
                    count_opens(&bench.kstrace, &self.output)?,
                    lost.unwrap_or_default().replace(',', "").parse()?,
                )
            }
            _ => (fs::read_to_string(&self.output)?.matches(load::PATH).count() as u64, 0),
        };
        Ok(Kept { opens, lost, detach })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// From the export, as a user would count them; it is streamed, since it can be gigabytes.
fn count_opens(kstrace: &Path, recording: &Path) -> Result<u64> {
    let mut export = Command::new(kstrace)
        .args(["export", "--all-events"])
        .arg(recording)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut grep = Command::new("sh");
    grep.args([
        "-c",
        &format!(r#"tr '{{' '\n' | grep -cF '"kind":"open","path":"{}"'"#, load::PATH),
    ]);
    let counted = grep.stdin(export.stdout.take().context("no pipe")?).output()?;
    ensure!(export.wait()?.success(), "cannot export {}", recording.display());
    Ok(String::from_utf8_lossy(&counted.stdout).trim().parse()?)
}

/// The CPU time of all of a process's threads, to the nanosecond.
pub fn cpu(child: &Child) -> Result<Duration> {
    let mut total = 0;
    for task in fs::read_dir(format!("/proc/{}/task", child.id()))? {
        let stat = fs::read_to_string(task?.path().join("schedstat")).unwrap_or_default();
        total += stat.split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0);
    }
    Ok(Duration::from_nanos(total))
}

/// Peak resident memory and the BPF maps, in MB. A ring counts in both, so this errs high.
pub fn peak_memory(child: &Child) -> Result<f64> {
    let resident = field(&fs::read_to_string(format!("/proc/{}/status", child.id()))?, "VmHWM:")
        .context("no VmHWM")?
        * 1024.0;
    let mut maps = std::collections::BTreeMap::new();
    for fd in fs::read_dir(format!("/proc/{}/fdinfo", child.id()))? {
        let info = fs::read_to_string(fd?.path()).unwrap_or_default();
        maps.extend(field(&info, "map_id:").map(|id| id as u64).zip(field(&info, "memlock:")));
    }
    Ok((resident + maps.values().sum::<f64>()) / 1e6)
}

/// The time that the kernel has counted in a process's BPF programs, while `ProbeClock` runs.
pub fn probe_time(child: &Child) -> Result<Duration> {
    let mut programs = std::collections::BTreeMap::new();
    for fd in fs::read_dir(format!("/proc/{}/fdinfo", child.id()))? {
        let info = fs::read_to_string(fd?.path()).unwrap_or_default();
        programs
            .extend(field(&info, "prog_id:").map(|id| id as u64).zip(field(&info, "run_time_ns:")));
    }
    Ok(Duration::from_nanos(programs.values().sum::<f64>() as u64))
}

/// The kernel times BPF programs for as long as this is held.
pub struct ProbeClock(#[expect(dead_code, reason = "it is held to be closed")] OwnedFd);

impl ProbeClock {
    pub fn start() -> Result<Self> {
        const BPF_ENABLE_STATS: libc::c_long = 32;
        const RUN_TIME: u32 = 0;
        // SAFETY: the command reads one integer, whose size is given.
        let fd =
            unsafe { libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &RUN_TIME, size_of::<u32>()) };
        ensure!(fd >= 0, "cannot time BPF programs: {}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }
}

/// The number after `name`, in a file of /proc.
pub fn field(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
