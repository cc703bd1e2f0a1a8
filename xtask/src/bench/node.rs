//! What the sources cost on a large node: a real systemd and journal, and a stand-in for the runtime and the kubelet.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{Bench, table::Table, tracer};
use crate::host;

const UNITS: usize = 200;
/// Beside those of the units.
const POD_CGROUPS: usize = 300;
const PODS: usize = 250;
/// The units run in this many chains, for half a second each.
const CHAINS: usize = 8;
const UNIT_DIR: &str = "/run/units";
const AFTER_START: Duration = Duration::from_secs(10);
const WITH_PODS: Duration = Duration::from_secs(30);

/// A cgroup of the benchmark's own, mounted as the root of them all.
struct Cgroups(PathBuf);

impl Cgroups {
    fn enter(shell: &Shell) -> Result<Self> {
        cmd!(shell, "mount --mkdir -t cgroup2 none /run/outer-cgroup").quiet().run()?;
        let cgroups = fs::read_to_string("/proc/self/cgroup")?;
        let own = cgroups
            .lines()
            .find_map(|line| line.strip_prefix("0::"))
            .context("there is no cgroup v2")?;
        let dir =
            PathBuf::from(format!("/run/outer-cgroup{own}/kstrace-bench-{}", fastrand::u32(..)));
        fs::create_dir(&dir)?;
        Ok(Self(dir))
    }
}

fn remove_cgroup(dir: &Path) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.path().is_dir()).for_each(|entry| remove_cgroup(&entry.path()));
    let _ = fs::remove_dir(dir);
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        remove_cgroup(&self.0);
    }
}

/// Runs `within` in namespaces of its own, whose end takes all its processes with it.
pub fn measure(shell: &Shell, bench: &Bench, stand_in: &Path, table: &mut Table) -> Result<()> {
    host::step("a node with many units, cgroups and pods");
    let cgroups = Cgroups::enter(shell)?;
    let script = r#"echo $$ >"$0/cgroup.procs" && exec unshare --cgroup --pid --kill-child --mount-proc sh -c '
        mount -t tmpfs run /run && umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && "$@"; exit' sh "$@""#;
    let (cgroup, xtask, kstrace) = (&cgroups.0, std::env::current_exe()?, &bench.kstrace);
    let printed = cmd!(shell, "sh -c {script} {cgroup} {xtask} bench node {kstrace} {stand_in}")
        .quiet()
        .read()?;
    let measures = [
        format!("CPU during a start with {UNITS} units and {} cgroups", UNITS + POD_CGROUPS),
        format!("CPU while {PODS} pods start and run"),
    ];
    ensure!(printed.lines().count() == measures.len(), "{printed}");
    for (measure, percent) in measures.iter().zip(printed.lines()) {
        let percent: f64 = percent.parse()?;
        table.target(measure, format!("{percent:.2}% of a core"), "1%", percent < 1.0);
    }
    Ok(())
}

fn write_units(shell: &Shell, stand_in: &Path) -> Result<()> {
    let write = |name: &str, order: String, service: &str| {
        let text = format!(
            "[Unit]\nDefaultDependencies=no\nWants={order}\nAfter={order}\n[Service]\n{service}\n"
        );
        shell.write_file(format!("{UNIT_DIR}/{name}.service"), text)
    };
    for number in 0..UNITS {
        let before = number.checked_sub(CHAINS).map(|earlier| format!("step{earlier}.service"));
        let service = "Type=forking\nExecStart=/bin/sh -c 'echo working; sleep 0.5; sleep 1000 &'";
        write(&format!("step{number}"), before.unwrap_or_default(), service)?;
    }
    let all: Vec<_> = (0..UNITS).map(|number| format!("step{number}.service")).collect();
    std::os::unix::fs::symlink(stand_in, "/run/kubelet")?;
    write(
        "kubelet",
        all.join(" "),
        "ExecStart=/run/kubelet --container-runtime-endpoint=unix:///run/runtime.sock",
    )?;
    shell.write_file(format!("{UNIT_DIR}/default.target"), "[Unit]\nDefaultDependencies=no\n")?;
    Ok(shell.write_file(
        "/run/systemd/journald.conf.d/bench.conf",
        "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n",
    )?)
}

fn await_path(path: &str) -> Result<()> {
    let is_there = (0..100).any(|_| {
        thread::sleep(Duration::from_millis(100));
        Path::new(path).exists()
    });
    ensure!(is_there, "{path} never came");
    Ok(())
}

/// Prints the share of a core that kstrace and its children take in each of two phases.
pub fn within(shell: &Shell, kstrace: &Path, stand_in: &Path) -> Result<()> {
    let spawn = |cgroup: &str, program: &Path, arguments: &[&str]| {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"mkdir -p "$0" && echo $$ >"$0/cgroup.procs" && exec "$@""#,
            &format!("/sys/fs/cgroup/{cgroup}"),
        ]);
        command
            .arg(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // A user's manager touches nothing but its own units, and with this directory it listens where the system's would.
        command
            .env("XDG_RUNTIME_DIR", "/run")
            .env("SYSTEMD_UNIT_PATH", UNIT_DIR)
            .env("SYSTEMD_GENERATOR_PATH", "/run/none")
            .spawn()
    };
    write_units(shell, stand_in)?;
    shell.create_dir("/run/systemd/system")?;
    let mut children = vec![spawn("journal", "/lib/systemd/systemd-journald".as_ref(), &[])?];
    await_path("/run/systemd/journal/stdout")?;
    children.push(spawn("manager", "/lib/systemd/systemd".as_ref(), &["--user"])?);
    for number in 0..POD_CGROUPS {
        children.push(spawn(&format!("pods/{number}"), "sleep".as_ref(), &["1000"])?);
    }
    let mut runtime = spawn("runtime", stand_in, &["/run/runtime.sock", &PODS.to_string()])?;
    await_path("/run/systemd/private")?;
    let mut recorder = spawn("kstrace", kstrace, &["record", "-o", "/run/node.kst"])?;
    await_path("/run/node.kst")?;
    thread::sleep(Duration::from_secs(1));

    let used_us = || {
        anyhow::Ok(
            tracer::field(&fs::read_to_string("/sys/fs/cgroup/kstrace/cpu.stat")?, "usage_usec")
                .unwrap_or(f64::NAN),
        )
    };
    let print_share = |work: &mut dyn FnMut() -> Result<()>, then: Duration| {
        let (began, before) = (Instant::now(), used_us()?);
        work()?;
        thread::sleep(then);
        println!("{}", (used_us()? - before) / 1e4 / began.elapsed().as_secs_f64());
        anyhow::Ok(())
    };
    print_share(
        &mut || {
            Ok(cmd!(shell, "systemctl --user start kubelet")
                .env("XDG_RUNTIME_DIR", "/run")
                .quiet()
                .run()?)
        },
        AFTER_START,
    )?;
    // The end of its input tells the runtime to start its pods.
    print_share(&mut || runtime.stdin.take().map(drop).context("no pipe"), WITH_PODS)?;

    rustix::process::kill_process(
        rustix::process::Pid::from_child(&recorder),
        rustix::process::Signal::TERM,
    )?;
    recorder.wait()?;
    let timeline: Value = cmd!(shell, "{kstrace} export /run/node.kst").quiet().read()?.parse()?;
    let count = |kind: &str| {
        timeline["events"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|event| event["kind"] == kind)
            .count()
    };
    let seen = ["unit", "command", "sandbox"].map(count);
    ensure!(
        seen[0] >= UNITS && seen[1] >= UNITS && seen[2] == PODS,
        "it saw {seen:?} units, commands and sandboxes, which is not all"
    );
    Ok(())
}
