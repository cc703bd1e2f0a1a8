//! What the probes report of known calls.

use std::{io::Write, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{rig::*, *};

fn at_path<'v>(timeline: &'v Value, kind: &str, path: &str) -> Vec<&'v Value> {
    events(timeline, kind).into_iter().filter(|event| event["path"] == path).collect()
}

/// Runs kstrace in a UTS namespace of its own, with a script as its command.
fn record_renames(rig: &Rig, script: &str) -> Value {
    let mut command = rig.record_under("unshare --uts", "");
    command
        .args(["--", "sh", "-ec", script])
        .env("W", rig.path(&rig.name))
        .env("OTHER", program("examples/workload"));
    let (status, said, timeline) = rig.start(command).wait();
    assert_eq!(status, Some(0), "{said}");
    timeline
}

privileged! {
    fn each_kind_of_call_is_reported_with_its_result() {
        let rig = Rig::new();
        let timeline = rig.trace("calls @");
        let result = |kind, name: &str| at_path(&timeline, kind, &rig.path(name)).first().map(|event| event["result"].clone());
        assert_eq!(result("mkdir", "made"), Some(json!(0)));
        assert_eq!(result("stat", "absent"), Some(json!(-libc::ENOENT)));
        for odd in [r"caf\xe9", "paged-out", &"long/".repeat(600)] {
            assert_eq!(result("open", odd), Some(json!(-libc::ENOENT)), "{odd}");
        }
        let created = at_path(&timeline, "open", &rig.path("made/relative"))[0];
        assert_eq!(created["flags"].as_i64().unwrap() as i32 & (libc::O_CREAT | libc::O_ACCMODE), libc::O_CREAT | libc::O_WRONLY);
        assert!(created["result"].as_i64() > Some(2) && created["duration_ns"].as_i64() > Some(0));
        assert_eq!(at_path(&timeline, "symlink", &rig.path("link"))[0]["target"], "the-target");
        assert_eq!(events(&timeline, "inotify_init").len(), 1);
        assert_eq!(events(&timeline, "inotify_add_watch")[0]["flags"], libc::IN_CREATE);

        let listen = events(&timeline, "listen")[0];
        assert_eq!((&listen["address"], &listen["result"]), (&json!("127.0.0.1:0"), &json!(0)));
        let results: Vec<_> = events(&timeline, "connect").iter().map(|event| event["result"].clone()).collect();
        assert_eq!(results, [0, -libc::EINPROGRESS]);
        let outcome = events(&timeline, "connect_result")[0];
        assert_eq!((&outcome["address"], &outcome["result"]), (&events(&timeline, "connect")[0]["address"], &json!(-libc::ECONNREFUSED)));
    }

    fn every_thread_counts_and_no_child_does() {
        let rig = Rig::new();
        let timeline = rig.trace("opens 8 1000 @/file child @/childs");
        assert_eq!(at_path(&timeline, "open", &rig.path("file")).len(), 8000);
        assert!(at_path(&timeline, "open", &rig.path("childs")).is_empty());
        assert_eq!(timeline["loss"]["total"], 0);
    }

    fn each_exec_is_a_run_with_its_known_flags_and_its_end() {
        let rig = Rig::new();
        let recorder = rig.record("");
        for steps in ["--root-dir=/r --token=CANARY exit 7", "--version", "kill"] {
            rig.workload(steps).status().unwrap();
        }
        let timeline = recorder.stop();
        let ends: Vec<_> = list(&timeline, "runs").iter().map(|run| json!([run["exit_code"], run["signal"]])).collect();
        assert_eq!(ends, [json!([7, null]), json!([null, 9])]);
        assert_eq!(events(&timeline, "exec")[0]["flags"], json!({"root-dir": "/r"}));
        assert!(!timeline.to_string().contains("CANARY"));
        assert_matches_schema(&timeline);
    }

    fn a_running_process_is_adopted_by_pid() {
        let rig = Rig::new();
        let mut child = rig.running("--healthz-port=0 say up wait open @/later");
        let recorder = rig.record(&format!("--pid {}", child.id()));
        writeln!(child.stdin.take().unwrap()).unwrap();
        child.wait().unwrap();
        let timeline = recorder.stop();
        let run = &timeline["runs"][0];
        assert_eq!(json!([run["pid"], run["start_seen"], run["settings"]["healthz_port"]]), json!([child.id(), false, 0]));
        assert_eq!(at_path(&timeline, "open", &rig.path("later")).len(), 1);
    }

    fn in_a_pid_namespace_both_pids_are_kept() {
        let rig = Rig::new();
        let mut command = rig.record_under("unshare --pid --fork --mount-proc", "");
        command.args(["--", "unshare", "--pid", "--fork", &rig.path(&rig.name), "open", &rig.path("file")]);
        let (_, _, timeline) = rig.start(command).wait();
        let exec = events(&timeline, "exec")[0];
        assert_eq!(exec["namespace_pid"], 1);
        assert!(exec["pid"] != 1 && exec["host_pid"].is_u64() && exec["pid"] != exec["host_pid"], "{exec}");
        assert_eq!(at_path(&timeline, "open", &rig.path("file"))[0]["pid"], exec["pid"]);
    }

    fn renames_are_seen_by_either_way_and_only_in_the_traced_namespace() {
        let script = r#"$OTHER sethostname first; $W uname
            unshare --uts $OTHER sethostname a-pod
            $OTHER write /proc/sys/kernel/hostname second sleep 500ms; $W uname"#;
        let timeline = record_renames(&Rig::new(), script);
        let renames: Vec<_> = events(&timeline, "hostname_set").iter().map(|set| json!([set["hostname"], set["via"], set["comm"]])).collect();
        assert_eq!(renames, [json!(["first", "sethostname", "workload"]), json!(["second", "procfs", "workload"])]);
        let reads: Vec<_> = events(&timeline, "hostname_read").iter().map(|read| read["hostname"].clone()).collect();
        assert_eq!(reads, ["first", "second"]);
    }

    fn a_call_that_never_returns_is_recorded() {
        let rig = Rig::new();
        stdout_of(Command::new("mkfifo").arg(rig.path("fifo")));
        let recorder = rig.record("");
        let mut child = rig.workload("open @/fifo").spawn().unwrap();
        eventually("the hung open", || !events(&rig.so_far(), "call_pending").is_empty());
        let timeline = recorder.stop();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(events(&timeline, "call_pending")[0]["subject"], rig.path("fifo"));
    }

    fn a_flooded_ring_counts_its_loss_exactly_and_keeps_room_for_manifests() {
        const MADE: u64 = 200_000;
        let rig = Rig::new();
        let mut child = rig.running(&format!("--pod-manifest-path=@/m say up wait opens 1 {MADE} /flood open @/m/pod uname"));
        let recorder = rig.record("");
        eventually("the config", || !events(&rig.so_far(), "config").is_empty());
        signal(&recorder.child, Signal::STOP);
        writeln!(child.stdin.take().unwrap()).unwrap();
        child.wait().unwrap();
        signal(&recorder.child, Signal::CONT);
        let timeline = recorder.stop();
        let (kept, lost) = (at_path(&timeline, "open", "/flood").len() as u64, timeline["loss"]["total"].as_u64().unwrap());
        assert!(lost > 0 && kept + lost == MADE, "{kept} kept, {lost} lost");
        assert_eq!(at_path(&timeline, "open", &rig.path("m/pod")).len(), 1);
        assert_eq!((events(&timeline, "hostname_read").len(), &timeline["runs"][0]["exit_code"]), (1, &json!(0)));
    }
}
