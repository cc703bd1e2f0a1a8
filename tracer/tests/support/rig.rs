//! A recorder and a workload with a name of its own, so that nothing else is traced.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{export, kstrace, program};

pub struct Rig {
    pub dir: tempfile::TempDir,
    pub name: String,
}

pub struct Recorder {
    pub child: Child,
    stderr: BufReader<std::process::ChildStderr>,
    file: PathBuf,
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

impl Rig {
    pub fn new() -> Self {
        static RIGS: AtomicU32 = AtomicU32::new(0);
        let name = format!("kst{}-{}", std::process::id(), RIGS.fetch_add(1, Ordering::Relaxed));
        let rig = Self { dir: tempfile::tempdir().unwrap(), name };
        symlink(program("examples/workload"), rig.path(&rig.name)).unwrap();
        rig
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).to_str().unwrap().to_owned()
    }

    /// `steps` are split at spaces, and `@` stands for the rig's directory.
    pub fn words(&self, steps: &str) -> Vec<String> {
        steps
            .split_whitespace()
            .map(|word| word.replace('@', self.dir.path().to_str().unwrap()))
            .collect()
    }

    pub fn workload(&self, steps: &str) -> Command {
        let mut command = Command::new(self.path(&self.name));
        command.args(self.words(steps));
        command
    }

    /// Starts the workload, and returns once it has reached its `say` step.
    pub fn running(&self, steps: &str) -> Child {
        let mut child =
            self.workload(steps).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        child
    }

    pub fn record_command(&self, flags: &str) -> Command {
        let mut command = kstrace(["record", "-o", &self.path("out.kst")]);
        if !flags.contains("--pid") {
            command.args(["--comm", &self.name]);
        }
        command.args(self.words(flags));
        command
    }

    /// The recorder as the command of another, such as `unshare`.
    pub fn record_under(&self, wrapper: &str, flags: &str) -> Command {
        let (words, record) = (self.words(wrapper), self.record_command(flags));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(record.get_program()).args(record.get_args());
        command
    }

    /// A copy of a program that any user can run.
    pub fn shared_copy(&self, relative: &str, name: &str) -> String {
        let _ = fs::remove_file(self.path(name));
        fs::copy(program(relative), self.path(name)).unwrap();
        fs::set_permissions(&self.dir, fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    /// What has reached the disk.
    pub fn so_far(&self) -> Value {
        export(self.path("out.kst").as_ref())
    }

    pub fn record(&self, flags: &str) -> Recorder {
        self.start(self.record_command(flags))
    }

    pub fn start(&self, mut command: Command) -> Recorder {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        assert_eq!(line, "kstrace: recording\n");
        Recorder { child, stderr, file: self.path("out.kst").into() }
    }

    /// Records one run of the workload.
    pub fn trace(&self, steps: &str) -> Value {
        let recorder = self.record("");
        self.workload(steps).status().unwrap();
        recorder.stop()
    }
}

impl Recorder {
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    }

    pub fn stop(self) -> Value {
        signal(&self.child, Signal::TERM);
        let (status, _, timeline) = self.wait();
        assert_eq!(status, Some(0));
        timeline
    }

    pub fn wait(mut self) -> (Option<i32>, String, Value) {
        let mut said = String::new();
        self.stderr.read_to_string(&mut said).unwrap();
        (self.child.wait().unwrap().code(), said, export(&self.file))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn pod(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {{containers: [{{name: c, image: i, env: [{{name: A, value: CANARY}}]}}]}}"
    )
}

pub fn kubeconfig(server: &str) -> String {
    format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\nclusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {{token: CANARY}}}}]"
    )
}

/// A line as the kubelet would log it now. kstrace dates a line by its stamp, so that cannot be fixed.
pub fn klog(level: char, text: &str) -> String {
    let now = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    format!("{level}{}{} {} 1 a.go:1] {text}\n", &now[5..7], &now[8..10], &now[11..26])
}

/// Waits for something that another process brings about.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("never saw {what}");
}
