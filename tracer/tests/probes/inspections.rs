//! What a recording holds of the things that a failing party names, and of the node's other components.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    process::{Child, Command, Stdio},
    thread,
    time::SystemTime,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    grpc::{self, Message},
    support::{rig::*, *},
};

/// A process of the test's that ends with it.
struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn run(rig: &Rig, line: &str) {
    let words = rig.words(line);
    stdout_of(Command::new(&words[0]).args(&words[1..]));
}

/// Waits for an event of that kind for which this holds.
fn event(rig: &Rig, kind: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut found = None;
    eventually(kind, || {
        found = events(&rig.so_far(), kind).into_iter().find(|event| holds(event)).cloned();
        found.is_some()
    });
    found.unwrap()
}

fn inspected(rig: &Rig, kind: &str, subject: &str) -> Value {
    event(rig, "inspection", |event| event["found"][kind] == subject)["found"].clone()
}

fn fatal(rig: &Rig, error: &str) {
    let mut log = File::options().append(true).open(rig.path("log")).unwrap();
    log.write_all(klog('F', error).as_bytes()).unwrap();
}

/// A runtime with a static pod, a DaemonSet's pod in kube-system, and an application. Each has one
/// running container of its name, whose log is the file of that name in `dir`.
fn runtime(dir: &str, method: &str, request: &[u8]) -> Message {
    const PODS: [(&str, &str, (u32, &str, &str)); 3] = [
        ("vip", "kube-system", (6, "kubernetes.io/config.source", "file")),
        ("agent", "kube-system", (5, "pod-template-generation", "1")),
        ("shop", "default", (5, "pod-template-generation", "1")),
    ];
    let new = Message::default;
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    match method {
        "Status" => new().each(1, [new().each(1, [new().text(1, "NetworkReady").number(2, 1)])]),
        "ListPodSandbox" => new().each(
            1,
            PODS.map(|(name, namespace, (tag, key, value))| {
                let metadata = new().text(1, name).text(2, name).text(3, namespace);
                new()
                    .text(1, name)
                    .each(2, [metadata])
                    .number(4, now_ns)
                    .each(tag, [new().text(1, key).text(2, value)])
            }),
        ),
        "ListContainers" => {
            new().each(1, PODS.map(|(name, ..)| new().text(1, name).text(2, name).number(6, 1)))
        }
        "ContainerStatus" => {
            let is_asked = |name: &&str| String::from_utf8_lossy(request).contains(name);
            let name = PODS.iter().map(|(name, ..)| *name).find(is_asked).unwrap();
            new().each(
                1,
                [new().number(4, now_ns).number(5, now_ns).text(15, format!("{dir}/{name}"))],
            )
        }
        _ => new(),
    }
}

fn serve_runtime(rig: &Rig) {
    let listener = std::os::unix::net::UnixListener::bind(rig.path("cri.sock")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let dir = rig.path("");
    thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
            let listener = tokio::net::UnixListener::from_std(listener).unwrap();
            grpc::serve(listener, move |method, request| runtime(&dir, method, request)).await
        })
    });
}

privileged! {
    fn a_path_that_a_call_or_an_error_names_is_inspected() {
        let rig = Rig::new();
        run(&rig, "mkdir @/ro @/full");
        run(&rig, "mount -t tmpfs -o ro,noexec disk @/ro");
        run(&rig, "mount -t tmpfs -o size=4k disk @/full");
        fs::write(rig.path("full/filler"), [1; 4096]).unwrap();
        fs::write(rig.path("log"), "").unwrap();
        let recorder = rig.record("--kubelet-log @/log");
        let mut child = Owned(rig.running("--healthz-port=0 say up wait write @/ro/file a"));
        event(&rig, "source_status", |event| event["source"] == "log" && event["available"] == true);
        fatal(&rig, &format!("write {}: no space left on device", rig.path("full/a/b")));
        let full = inspected(&rig, "path", &rig.path("full/a/b"));
        drop(child.0.stdin.take());
        let read_only = inspected(&rig, "path", &rig.path("ro/file"));
        recorder.stop();
        run(&rig, "umount @/ro @/full");
        assert_eq!((&full["nearest"]["path"], &full["bytes"]), (&json!(rig.path("full")), &json!({"free": 0, "total": 4096})));
        assert_eq!(read_only["trouble"], "read_only");
        assert_eq!(read_only["mount"], json!({"mount_point": rig.path("ro"), "fs_type": "tmpfs", "device": "disk", "options": ["ro", "noexec"]}));
    }

    fn an_address_shows_its_route_and_the_proxy_and_redaction_covers_both() {
        let rig = Rig::new();
        run(&rig, "ip route add 198.51.100.0/24 dev lo");
        run(&rig, "ip route add blackhole 198.51.100.9");
        fs::write(rig.path("log"), "").unwrap();
        let recorder = rig.record("--kubelet-log @/log");
        let mut command = rig.workload("--healthz-port=0 wait");
        command.env_clear().env("HTTPS_PROXY", "http://bob:CANARY@egress.initech.example:3128").env("NO_PROXY", "198.51.100.0/29");
        let _child = Owned(command.stdin(Stdio::piped()).spawn().unwrap());
        event(&rig, "source_status", |event| event["source"] == "log" && event["available"] == true);
        fatal(&rig, "dial tcp 198.51.100.9:443: i/o timeout");
        fatal(&rig, "listen tcp 198.51.100.1:2380: bind: cannot assign requested address");
        let (lost, foreign) = (inspected(&rig, "address", "198.51.100.9:443"), inspected(&rig, "address", "198.51.100.1:2380"));
        let timeline = recorder.stop();
        assert_eq!(lost["route"]["kind"], "missing");
        assert_eq!(lost["proxies"][0], json!({"party": {"kind": "kubelet"}, "file": null, "variable": "HTTPS_PROXY", "host": "egress.initech.example:3128"}));
        assert_eq!((&foreign["is_own"], &foreign["route"]["interface"]), (&json!(false), &json!("lo")));
        assert!(!timeline.to_string().contains("CANARY"));
        let redacted = stdout_of(&mut kstrace(["export", "--redact", &rig.path("out.kst")]));
        assert!(redacted.contains("HTTPS_PROXY") && !redacted.contains("initech") && !redacted.contains("198.51."));
    }

    fn a_stopped_runtime_is_named_with_the_time_of_its_stop() {
        let rig = Rig::new();
        let runtime = Owned(Command::new(program("examples/stand_in")).args(rig.words("@/cri.sock 0")).stdin(Stdio::piped()).spawn().unwrap());
        eventually("the socket", || fs::exists(rig.path("cri.sock")).unwrap());
        signal(&runtime.0, Signal::STOP);
        let _child = Owned(rig.running("--container-runtime-endpoint=@/cri.sock --healthz-port=0 say up wait"));
        let recorder = rig.record("");
        let halt = event(&rig, "inspection", |event| event["found"]["kind"] == "halt");
        let timeline = recorder.stop();
        assert_eq!((&halt["pid"], &halt["found"]["by"]), (&json!(runtime.0.id()), &json!("signal")));
        let silent = events(&timeline, "source_status").into_iter().find(|it| it["fault"] == "silent").unwrap();
        if fs::exists("/proc/self/sched").unwrap() {
            let since_ns = halt["found"]["since_ns"].as_i64().unwrap();
            assert!(since_ns > 0 && since_ns < silent["at_ns"].as_i64().unwrap(), "{halt}");
        }
    }

    fn a_late_start_asks_the_nodes_components_and_finds_the_runtimes_hung_child() {
        let rig = Rig::new();
        serve_runtime(&rig);
        for name in ["vip", "agent", "shop"] {
            let stamp = humantime::format_rfc3339_nanos(SystemTime::now());
            let line = |level, text| format!("{stamp} stderr F {level}0101 00:00:00.000000 1 a.go:1] {text}\n");
            fs::write(rig.path(name), line("E", format!("{name} lost its lease")) + &line("I", "routine".into()).repeat(100)).unwrap();
        }
        // The runtime's child waits for a writer that never comes.
        symlink(program("examples/workload"), rig.path("containerd")).unwrap();
        run(&rig, "mkfifo @/pipe");
        let _runtime = Owned(Command::new(rig.path("containerd")).args(rig.words("child @/pipe")).spawn().unwrap());
        fs::write(rig.path("kubeconfig"), kubeconfig("http://127.0.0.1:1")).unwrap();
        let _child = Owned(rig.running("--kubeconfig=@/kubeconfig --container-runtime-endpoint=@/cri.sock --healthz-port=0 say up wait"));
        let recorder = rig.record("");
        event(&rig, "quote", |quote| quote["text"] == "agent lost its lease");
        let command = event(&rig, "command", |command| command["line"] == format!("cat {}", rig.path("pipe")));
        let blocked = event(&rig, "blocked", |blocked| blocked["pid"] == command["pid"]);
        let timeline = recorder.stop();
        fs::write(rig.path("pipe"), "").unwrap();
        assert_eq!(blocked["on"]["path"], rig.path("pipe"));
        let mut quotes: Vec<&str> = events(&timeline, "quote").iter().filter_map(|it| it["text"].as_str()).collect();
        quotes.sort_unstable();
        assert_eq!(quotes, ["agent lost its lease", "vip lost its lease"]);
    }
}
