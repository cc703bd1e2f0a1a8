//! What goes wrong around a recording, and what must be left of it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
    process::Command,
    thread,
    time::Duration,
};

use rustix::process::Signal;

use crate::support::{rig::*, *};

/// A debug build, which is larger than the one that the benchmark holds to 40 MB.
const MEMORY_LIMIT_MB: u64 = 100;

/// A server that sends `head`, and then `piece` after each pause for as long as it is read.
fn endless(head: &'static str, piece: Vec<u8>, pause: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let piece = piece.clone();
            thread::spawn(move || {
                let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(head.as_bytes()));
                while stream.write_all(&piece).is_ok() {
                    thread::sleep(pause);
                }
            });
        }
    });
    url
}

fn programs_of(recorder: &Recorder) -> Vec<u32> {
    let infos = fs::read_dir(format!("/proc/{}/fdinfo", recorder.child.id())).unwrap();
    let texts = infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    texts
        .filter_map(|text| {
            text.lines().find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok())
        })
        .collect()
}

privileged! {
    fn a_disk_that_fills_ends_the_recording_and_leaves_it_readable() {
        let rig = Rig::new();
        fs::create_dir(rig.path("disk")).unwrap();
        stdout_of(Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "disk", &rig.path("disk")]));
        let file = rig.path("disk/out.kst");
        std::os::unix::fs::symlink(&file, rig.path("out.kst")).unwrap();
        let recorder = rig.start(kstrace(["record", "-o", &file, "--comm", &rig.name]));
        rig.workload("exit 3").status().unwrap();
        eventually("the exit on disk", || !events(&rig.so_far(), "exit").is_empty());
        fs::write(rig.path("disk/filler"), vec![1; 2 << 20]).unwrap_err();
        rig.workload("opens 1 20000 /file").status().unwrap();
        let (_, said, timeline) = recorder.wait();
        stdout_of(Command::new("umount").arg(rig.path("disk")));
        assert!(said.contains("No space left") || said.contains("the disk is nearly full"), "{said}");
        assert!(timeline["runs"][0]["exit_code"] == 3 && timeline["damaged_frames"] == 0);
    }

    fn however_it_exits_no_program_mount_or_file_is_left() {
        for ending in [Signal::TERM, Signal::KILL] {
            let (rig, mounts) = (Rig::new(), fs::read_to_string("/proc/self/mountinfo").unwrap());
            let mut command = rig.record_command("");
            command.env("TMPDIR", rig.dir.path()).current_dir(&rig.dir);
            let recorder = rig.start(command);
            let programs = programs_of(&recorder);
            let any_is_loaded = || aya::programs::loaded_programs().flatten().any(|program| programs.contains(&program.id()));
            assert!(any_is_loaded());
            signal(&recorder.child, ending);
            recorder.wait();
            eventually("the probes unloaded", || !any_is_loaded());
            assert_eq!(fs::read_to_string("/proc/self/mountinfo").unwrap(), mounts);
            assert_eq!(fs::read_dir(&rig.dir).unwrap().count(), 2, "only the workload and the recording");
        }
    }

    fn peers_that_hang_trickle_or_never_end_stall_no_other_source() {
        const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n";
        let rig = Rig::new();
        let hung = TcpListener::bind("127.0.0.1:0").unwrap();
        let _runtime = UnixListener::bind(rig.path("cri.sock")).unwrap();
        let (trickle, flood) = (endless(HEAD, vec![b' '], Duration::from_millis(300)), endless(HEAD, vec![b' '; 1 << 16], Duration::ZERO));
        fs::write(rig.path("kubeconfig"), kubeconfig(&flood)).unwrap();
        fs::create_dir(rig.path("m")).unwrap();
        let recorder = rig.record(&format!("--probe hung=http://{} --probe trickle={trickle}", hung.local_addr().unwrap()));
        let mut child = rig.running("--kubeconfig=@/kubeconfig --container-runtime-endpoint=@/cri.sock --pod-manifest-path=@/m --healthz-port=0 say up wait open @/later");
        eventually("both timeouts", || events(&rig.so_far(), "probe_state").iter().filter(|state| state["answer"] == "timeout").count() >= 2);
        fs::write(rig.path("m/web"), pod("web")).unwrap();
        eventually("the manifest", || events(&rig.so_far(), "inotify").iter().any(|change| change["pod"]["name"] == "web"));
        drop(child.stdin.take());
        child.wait().unwrap();
        assert!(recorder.peak_megabytes() < MEMORY_LIMIT_MB);
        let timeline = recorder.stop();
        assert!(timeline["complete"] == true && events(&timeline, "open").iter().any(|open| open["path"] == rig.path("later")));
        assert!(list(&timeline, "sources").iter().any(|source| source["name"] == "cri" && source["available"] == false));
    }

    fn the_runtime_is_asked_once_more_when_the_recording_ends() {
        let rig = Rig::new();
        let runtime = UnixListener::bind(rig.path("cri.sock")).unwrap();
        let (asked, questions) = std::sync::mpsc::channel();
        // It hangs up at once, so each look is a connection, with a second's rest after it.
        thread::spawn(move || runtime.incoming().try_for_each(|_| asked.send(())));
        let recorder = rig.record("");
        let mut child = rig.running("--container-runtime-endpoint=@/cri.sock --healthz-port=0 say up wait");
        eventually("a look", || questions.try_recv().is_ok());
        eventually("a rest", || questions.recv_timeout(Duration::from_millis(300)).is_err());
        assert_eq!(recorder.stop()["complete"], true);
        assert!(questions.try_recv().is_ok());
        drop(child.stdin.take());
        child.wait().unwrap();
    }

    fn a_peer_that_only_says_continue_is_broken() {
        let rig = Rig::new();
        let url = endless("", b"HTTP/1.1 100 Continue\r\n\r\n".repeat(100), Duration::ZERO);
        let recorder = rig.record(&format!("--probe talker={url}"));
        eventually("its answer", || events(&rig.so_far(), "probe_state").iter().any(|state| state["answer"] == "broken"));
        assert_eq!(recorder.stop()["complete"], true);
    }

    fn a_thousand_restarts_are_a_thousand_runs() {
        let rig = Rig::new();
        let recorder = rig.record("");
        for _ in 0..1000 {
            rig.workload("--healthz-port=0 --container-runtime-endpoint=@/none exit 1").status().unwrap();
        }
        assert!(recorder.peak_megabytes() < MEMORY_LIMIT_MB);
        let timeline = recorder.stop();
        assert_eq!(list(&timeline, "runs").iter().filter(|run| run["exit_code"] == 1).count(), 1000);
        assert_eq!((list(&timeline, "nodes").len(), &timeline["loss"]["total"]), (1, &0.into()));
    }

    fn a_thousand_manifests_and_one_rewritten_without_pause_all_end_as_written() {
        let rig = Rig::new();
        fs::create_dir(rig.path("m")).unwrap();
        let recorder = rig.record("");
        let mut child = rig.running("--pod-manifest-path=@/m --healthz-port=0 --container-runtime-endpoint=@/none say up wait");
        eventually("the watch", || list(&rig.so_far(), "sources").iter().any(|source| source["name"] == "manifests" && source["available"] == true));
        (0..1000).for_each(|index| fs::write(rig.path(&format!("m/{index}")), pod(&format!("p{index}"))).unwrap());
        (0..=10_000).for_each(|index| fs::write(rig.path("m/busy"), pod(&format!("v{index}"))).unwrap());
        eventually("every last version", || {
            let timeline = rig.so_far();
            let names: std::collections::HashSet<_> = events(&timeline, "inotify").into_iter().filter_map(|change| change["pod"]["name"].as_str()).collect();
            names.contains("v10000") && names.iter().filter(|name| name.starts_with('p')).count() == 1000
        });
        assert!(recorder.peak_megabytes() < MEMORY_LIMIT_MB);
        drop(child.stdin.take());
        child.wait().unwrap();
        assert_eq!(recorder.stop()["complete"], true);
    }
}
