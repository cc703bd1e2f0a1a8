//! `record` and `attach` as their users run them.

use std::{
    fs,
    io::{Read, Write},
    os::unix::{
        fs::{MetadataExt, symlink},
        process::CommandExt,
    },
    process::{Command, Stdio},
};

use rustix::process::Signal;

use crate::support::{rig::*, *};

fn is_log_followed(timeline: &serde_json::Value) -> bool {
    list(timeline, "sources").iter().any(|it| it["name"] == "log" && it["available"] == true)
}

/// kstrace in new namespaces, where the console is the rig's file `dev/console`.
fn with_own_console(rig: &Rig, unshare_flags: &[&str]) -> Command {
    fs::create_dir(rig.path("dev")).unwrap();
    fs::write(rig.path("dev/console"), "").unwrap();
    fs::create_dir(rig.path("var-log")).unwrap();
    let mut command = Command::new("unshare");
    command.arg("--mount").args(unshare_flags);
    let script = r#"mount --bind "$0" /dev && mount --bind "$0/../var-log" /var/log && exec "$@""#;
    command.args(["sh", "-c", script, &rig.path("dev")]);
    command.arg(program("kstrace"));
    command
}

privileged! {
    fn the_command_keeps_its_streams_and_namespaces_and_gives_its_status() {
        let rig = Rig::new();
        let mut command = rig.record_command("--duration 1ms");
        command.args(["--", "sh", "-c", "read -r line; sleep 1; echo $line $MINE; readlink /proc/self/ns/mnt; exit 9"]);
        command.env("MINE", "kept").env("SUDO_UID", "1234").env("SUDO_GID", "5678").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        let mut recorder = rig.start(command);
        writeln!(recorder.child.stdin.take().unwrap(), "hello").unwrap();
        let mut printed = String::new();
        recorder.child.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
        let (status, _, timeline) = recorder.wait();
        assert_eq!(printed, format!("hello kept\n{}\n", fs::read_link("/proc/self/ns/mnt").unwrap().display()));
        assert_eq!((status, timeline["complete"].as_bool()), (Some(9), Some(true)));
        let file = fs::metadata(rig.path("out.kst")).unwrap();
        assert_eq!((file.mode() & 0o777, file.uid(), file.gid()), (0o600, 1234, 5678));
        assert_eq!(fs::read_to_string("/proc/self/mountinfo").unwrap(), mounts);
    }

    fn nothing_is_overwritten_unasked_or_through_a_link() {
        let rig = Rig::new();
        let out = rig.path("out.kst");
        fs::write(&out, "precious").unwrap();
        assert_refused(&mut rig.record_command(""), &["already exists", "--force"]);
        assert_refused(&mut rig.record_command("--force --pid 4194303"), &["no process 4194303"]);
        assert_refused(&mut rig.record_command("--force -- no-such-program"), &["no-such-program"]);
        fs::rename(&out, rig.path("target")).unwrap();
        symlink(rig.path("target"), &out).unwrap();
        assert_refused(&mut rig.record_command("--force"), &["not a regular file"]);
        fs::remove_file(&out).unwrap();
        fs::hard_link(rig.path("target"), &out).unwrap();
        assert_eq!(rig.record("--force").stop()["complete"], true);
        assert_eq!(fs::read_to_string(rig.path("target")).unwrap(), "precious");
    }

    fn a_user_is_told_to_use_sudo_and_root_without_bpf_runs_on_the_other_sources() {
        let rig = Rig::new();
        let record = rig.record_command("");
        let mut command = Command::new(rig.shared_copy("kstrace", "kstrace"));
        assert_refused(command.args(record.get_args()).uid(65534), &["needs root", "sudo"]);
        assert!(!fs::exists(rig.path("out.kst")).unwrap());

        // An older setpriv knows CAP_PERFMON and CAP_BPF only by number.
        let recorder = rig.start(rig.record_under("setpriv --bounding-set=-sys_admin,-cap_38,-cap_39", ""));
        let mut child = rig.running("say up wait");
        eventually("the process", || !events(&rig.so_far(), "exec").is_empty());
        drop(child.stdin.take());
        child.wait().unwrap();
        signal(&recorder.child, Signal::TERM);
        let (status, said, timeline) = recorder.wait();
        assert!(status == Some(0) && said.contains("the probes cannot run") && events(&timeline, "open").is_empty(), "{said}");
    }

    fn the_size_limit_ends_the_recording_cleanly() {
        let rig = Rig::new();
        let recorder = rig.record("--max-size 32K");
        rig.workload("opens 1 50000 /file").status().unwrap();
        let (status, said, timeline) = recorder.wait();
        assert!(status == Some(0) && said.contains("--max-size") && timeline["complete"] == true, "{said}");
        assert!((16 << 10..=32 << 10).contains(&fs::metadata(rig.path("out.kst")).unwrap().len()));
    }

    fn after_kill_9_the_recording_opens_and_is_called_incomplete() {
        let rig = Rig::new();
        let recorder = rig.record("");
        rig.workload("exit 3").status().unwrap();
        eventually("the exit on disk", || !events(&rig.so_far(), "exit").is_empty());
        signal(&recorder.child, Signal::KILL);
        let (_, _, timeline) = recorder.wait();
        assert!(timeline["complete"] == false && timeline["runs"][0]["exit_code"] == 3);
        assert!(stdout_of(&mut kstrace(["report", &rig.path("out.kst")])).contains("incomplete"));
    }

    fn a_broken_config_stops_nothing_and_a_manifest_is_linked_to_its_next_open() {
        let rig = Rig::new();
        fs::write(rig.path("config"), "kind: [").unwrap();
        let recorder = rig.record("");
        let mut child = rig.running("--config=@/config --pod-manifest-path=@/m open @/config open @/m say up wait open @/m/web");
        let recorded = |kind| !events(&rig.so_far(), kind).is_empty();
        eventually("the config", || recorded("config"));
        fs::create_dir(rig.path("m")).unwrap();
        fs::write(rig.path("m/web"), pod("web")).unwrap();
        eventually("the manifest", || recorded("inotify"));
        writeln!(child.stdin.take().unwrap()).unwrap();
        child.wait().unwrap();
        let timeline = recorder.stop();
        assert_eq!(timeline["runs"][0]["settings"]["problems"][0]["file"], rig.path("config"));
        let (change, open) = (events(&timeline, "inotify").pop().unwrap(), events(&timeline, "open").pop().unwrap());
        assert!(change["pod"]["name"] == "web" && change["hash"].is_string() && change["next_open"] == open["id"], "{change}");
        assert_eq!(timeline["pods"][0]["milestones"]["read"], open["at_ns"]);
        assert!(!timeline.to_string().contains("CANARY"));
    }

    fn a_closed_port_is_placed_by_the_listen_that_opens_it() {
        let rig = Rig::new();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let recorder = rig.record(&format!("--probe late=http://{}", socket.local_addr().unwrap()));
        let answers = || events(&rig.so_far(), "probe_state").into_iter().cloned().collect::<Vec<_>>();
        eventually("the refusal", || answers().len() == 1);
        // Half way between two of its slow requests.
        std::thread::sleep(std::time::Duration::from_millis(500));
        let before = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        rustix::net::listen(&socket, 1).unwrap();
        eventually("a connection", || rustix::net::accept(&socket).is_ok());
        eventually("the next answer", || answers().len() > 1);
        let unknown_ns = before.tv_sec * 1_000_000_000 + before.tv_nsec - answers()[1]["previous_ns"].as_i64().unwrap();
        // Another listen on this machine can have caused a request just before.
        assert!(unknown_ns < 250_000_000, "{:?}", answers());
        recorder.stop();
    }

    fn until_ends_the_recording_at_its_milestone_or_fails() {
        let rig = Rig::new();
        fs::write(rig.path("config"), "").unwrap();
        let recorder = rig.record("--until config_read --timeout 2m");
        rig.workload("--config=@/config open @/config").status().unwrap();
        let (status, said, _) = recorder.wait();
        assert!(status == Some(0) && said.contains("milestone was reached"), "{said}");

        let (status, said, timeline) = rig.record("--force --until pod/web --timeout 200ms").wait();
        assert!(status == Some(1) && said.contains("pod/web was not reached") && timeline["complete"] == true, "{said}");
        let recorder = rig.record("--force --until node_ready");
        signal(&recorder.child, Signal::INT);
        assert_eq!(recorder.wait().0, Some(1));
    }

    fn sources_say_why_they_cannot_run_and_the_log_keeps_only_fields() {
        let rig = Rig::new();
        let recorder = rig.record("--no-api");
        let mut workload = rig.workload("--container-runtime-endpoint=@/cri.sock wait");
        let mut child = workload.stdin(Stdio::piped()).stderr(fs::File::create(rig.path("log")).unwrap()).spawn().unwrap();
        let source = |name: &str| list(&rig.so_far(), "sources").iter().find(|source| source["name"] == name).cloned();
        eventually("the log being followed", || is_log_followed(&rig.so_far()));
        let line = r#""Error syncing pod, skipping" err="CANARY ErrImagePull" pod="ns/web""#;
        fs::write(rig.path("log"), klog('E', line)).unwrap();
        eventually("the line", || !events(&rig.so_far(), "log").is_empty());
        assert!(source("cri").unwrap()["reason"].to_string().contains("cri.sock"));
        assert!(source("api").unwrap()["reason"].to_string().contains("--no-api"));
        drop(child.stdin.take());
        child.wait().unwrap();
        let timeline = recorder.stop();
        assert_eq!(events(&timeline, "log")[0]["fields"], serde_json::json!({"pod": "ns/web", "reason": "ErrImagePull"}));
    }

    fn what_a_new_kubelet_logs_before_its_file_is_first_looked_at_is_kept() {
        let rig = Rig::new();
        let mut log = fs::File::create(rig.path("log")).unwrap();
        let mut log_failure_of = |pod: &str| {
            let now = stdout_of(Command::new("date").args(["-u", "+%m%d %T.%6N"]));
            writeln!(log, r#"E{} 1 a.go:1] "Error syncing pod, skipping" err="ErrImagePull" pod="ns/{pod}""#, now.trim()).unwrap();
        };
        let recorder = rig.record("--no-api");
        log_failure_of("of-the-kubelet-before");
        // As on a starved node, the recorder gets its turn after the kubelet.
        signal(&recorder.child, Signal::STOP);
        let stderr = fs::File::options().append(true).open(rig.path("log")).unwrap();
        let mut kubelet = rig.workload("say up wait").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        kubelet.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        log_failure_of("early");
        signal(&recorder.child, Signal::CONT);
        eventually("the log being followed", || is_log_followed(&rig.so_far()));
        log_failure_of("later");
        eventually("the later line", || events(&rig.so_far(), "log").iter().any(|line| line["fields"]["pod"] == "ns/later"));
        drop(kubelet.stdin.take());
        kubelet.wait().unwrap();
        let pods: Vec<_> = events(&recorder.stop(), "log").iter().map(|line| line["fields"]["pod"].clone()).collect();
        assert_eq!(pods, ["ns/early", "ns/later"]);
    }

    fn the_boot_recorder_that_gives_up_tells_the_console_prometheus_and_the_collector() {
        let (rig, collector) = (Rig::new(), server::Server::answering(vec!["200 OK".into()]));
        // In a pid namespace of its own, it finds no kubelet.
        let mut command = with_own_console(&rig, &["--pid", "--fork", "--mount-proc"]);
        command.args(rig.words("service run --dir @/boots --timeout 1s --prometheus @/kstrace.prom"));
        stdout_of(command.args(["--otlp-endpoint", &collector.url]));
        assert!(fs::read_to_string(rig.path("dev/console")).unwrap().contains("No kubelet has run"));
        let state = |file: &str| export(rig.path(file).as_ref())["state"].clone();
        assert_eq!([state("dev/console"), state("var-log/kstrace/latest.kst")], [(); 2].map(|()| state("boots/boot-0001.kst")));
        assert!(fs::read_to_string(rig.path("kstrace.prom")).unwrap().contains("kstrace_start_finished 0"));
        assert!(collector.requests.recv().unwrap().head.starts_with("post /v1/traces "));
        assert_eq!(export(rig.path("boots/boot-0001.kst").as_ref())["complete"], true);
    }

    fn a_call_that_ends_after_the_boot_recorder_has_detached_is_not_taken_for_hung() {
        let rig = Rig::new();
        fs::write(rig.path("kubeconfig"), kubeconfig("http://127.0.0.1:1")).unwrap();
        symlink(program("examples/workload"), rig.path("kubelet")).unwrap();
        stdout_of(Command::new("mkfifo").arg(rig.path("fifo")));
        let mut recorder = with_own_console(&rig, &[]).args(rig.words("service run --dir @/boots --linger 1s --no-api")).spawn().unwrap();
        let file = std::path::PathBuf::from(rig.path("boots/boot-0001.kst"));
        eventually("the recording", || file.metadata().is_ok_and(|file| file.len() > 0));
        let mut kubelet = Command::new(rig.path("kubelet"));
        kubelet.args(rig.words("--kubeconfig=@/kubeconfig --healthz-port=0 open @/fifo wait"));
        let mut kubelet = kubelet.stdin(Stdio::piped()).stderr(fs::File::create(rig.path("log")).unwrap()).spawn().unwrap();
        eventually("the open", || !events(&export(&file), "call_pending").is_empty());
        eventually("the log being followed", || is_log_followed(&export(&file)));
        // Ready, with a pod that keeps failing: the recording goes on without the probes.
        let lines = [
            r#""Successfully registered node" node="n""#,
            r#""Fast updating node status as it just became ready""#,
            r#""Error syncing pod, skipping" err="ErrImagePull" pod="ns/web" podUID="998cbd26-216b-4b32-bf6a-9b80694b8e6b""#,
            r#""Error syncing pod, skipping" err="ImagePullBackOff" pod="ns/web" podUID="998cbd26-216b-4b32-bf6a-9b80694b8e6b""#,
        ];
        fs::write(rig.path("log"), lines.map(|line| klog('I', line)).concat()).unwrap();
        let detached_ns = || events(&export(&file), "source_status").iter().find(|status| status["reason"].to_string().contains("detached")).and_then(|status| status["at_ns"].as_i64());
        eventually("the probes detached", || detached_ns().is_some());
        fs::write(rig.path("fifo"), "").unwrap();
        signal(&recorder, Signal::TERM);
        recorder.wait().unwrap();
        drop(kubelet.stdin.take());
        kubelet.wait().unwrap();
        let last_seen_ns = events(&export(&file), "call_pending").iter().filter_map(|call| call["seen_until_ns"].as_i64()).max();
        assert!(last_seen_ns < detached_ns(), "{last_seen_ns:?}");
    }

    fn attach_without_a_terminal_prints_lines_and_then_the_report() {
        let rig = Rig::new();
        let mut attach = kstrace(["attach", "--comm", &rig.name, "-o", &rig.path("out.json"), "--", &rig.path(&rig.name)]);
        let printed = stdout_of(attach.args(["open", "/odd\x1b[2Jname"]));
        assert!(printed.contains(r"open /odd\u{1b}[2Jname: no such file") && printed.contains("start: the kubelet exited with code 0."), "{printed}");
        assert_matches_schema(&serde_json::from_slice(&fs::read(rig.path("out.json")).unwrap()).unwrap());
    }

    fn attach_refuses_an_output_that_it_could_not_write_before_it_records() {
        let rig = Rig::new();
        let output = kstrace(["attach", "--comm", &rig.name, "--duration", "1s", "-o", &rig.path("absent/x.json")]).output().unwrap();
        let said = stderr(&output);
        assert!(output.status.code() == Some(2) && said.contains("cannot create") && !said.contains("recording") && !said.contains("wrote"), "{said}");
    }

    fn a_reader_that_has_paused_does_not_hold_the_recording_up() {
        let rig = Rig::new();
        let (_reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&[b'x'; 1 << 16]).unwrap();
        let mut child = kstrace(["attach", "--comm", &rig.name, "--duration", "1s", "-o", &rig.path("out.json")]).stdout(writer).spawn().unwrap();
        eventually("the output", || fs::exists(rig.path("out.json")).unwrap());
        eventually("its end on a signal", || {
            signal(&child, Signal::TERM);
            child.try_wait().unwrap().is_some()
        });
        child.wait().unwrap();
    }

    fn under_nohup_a_hang_up_ends_nothing() {
        let rig = Rig::new();
        let record = rig.record_command("");
        let mut nohup = Command::new("nohup");
        let output = nohup.arg(record.get_program()).args(record.get_args()).args(["--", "sh", "-c", "kill -HUP $PPID; sleep 1"]).output().unwrap();
        assert!(stderr(&output).contains("because the command ended"), "{}", stderr(&output));
    }
}
