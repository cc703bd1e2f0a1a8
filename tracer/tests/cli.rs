//! The commands that need no privileges, on good input and bad.
#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

mod support;

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use support::{rig::eventually, *};

#[test]
fn an_export_reads_back_as_the_same_timeline() {
    let dir = tempfile::tempdir().unwrap();
    let json = dir.path().join("timeline.json");
    stdout_of(kstrace(["export"]).arg(race()).arg("-o").arg(&json));
    assert_eq!(export(&json), export(&race()));
    assert_eq!(fs::metadata(&json).unwrap().permissions().mode() & 0o777, 0o600);

    // As an editor or jq saves it, and with a result that is not to be believed.
    let mut edited = export(&json);
    edited["findings"] = serde_json::json!([]);
    fs::write(&json, format!("\u{feff}{edited:#}\n").replace('\n', "\r\n")).unwrap();
    assert_eq!(export(&json), export(&race()));
}

/// These files are never made again: each is what a release wrote.
#[test]
fn every_released_format_opens_whole() {
    let fixture = |name| recording("../formats").join(name);
    let written: serde_json::Value =
        serde_json::from_slice(&fs::read(fixture("schema-1.json")).unwrap()).unwrap();
    for (name, count, of_second_kubelet) in [
        ("format-2.kst", 5381, 0),
        ("format-1-boot.kst", 2372, 0),
        ("format-1-two-kubelets.kst", 5013, 3023),
    ] {
        let read = export(&fixture(name));
        let events = list(&read, "events");
        assert_eq!(
            (events.len(), events.iter().filter(|event| event["node"] == 1).count()),
            (count, of_second_kubelet),
            "{name}"
        );
    }
    for name in ["format-1.kst", "schema-1.json"] {
        let read = export(&fixture(name));
        assert_eq!((list(&read, "events").len(), &read["complete"]), (680, &true.into()), "{name}");
        for (old, new) in list(&written, "events").iter().zip(list(&read, "events")) {
            assert!(
                old.as_object().unwrap().iter().all(|(field, value)| new[field] == *value),
                "{name}: {old}"
            );
        }
    }
}

#[test]
fn what_is_no_recording_is_refused_with_its_cause() {
    let dir = tempfile::tempdir().unwrap();
    let cases: [(&[u8], &str); 5] = [
        (b"", "it is empty"),
        (b"apiVersion: v1\n", "neither a recording nor a timeline JSON"),
        (br#"{"kind": "Pod"}"#, "neither a recording nor a timeline JSON"),
        (br#"{"schema": 1, "events": [{"id"#, "not a whole timeline JSON"),
        (b"KSTRACE\0\x63\0\0\0", "format version 99"),
    ];
    for command in ["report", "export", "view", "check"] {
        for (content, cause) in cases {
            fs::write(dir.path().join("file"), content).unwrap();
            assert_refused(kstrace([command]).arg(dir.path().join("file")), &[cause]);
        }
        assert_refused(kstrace([command]).arg(dir.path()), &["nor a log"]);
        assert_refused(
            kstrace([command]).arg(dir.path().join("absent")),
            &["absent", "does not exist"],
        );
    }
}

#[test]
fn export_replaces_a_file_only_when_forced() {
    let dir = tempfile::tempdir().unwrap();
    let out = dir.path().join("out");
    fs::write(&out, "precious").unwrap();
    assert_refused(
        kstrace(["export"]).arg(race()).arg("-o").arg(&out),
        &["already exists", "--force"],
    );
    assert_eq!(fs::read_to_string(&out).unwrap(), "precious");
    stdout_of(kstrace(["export", "--force"]).arg(race()).arg("-o").arg(&out));
    assert_eq!(export(&out)["schema"], 1);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    for command in ["report", "export"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = kstrace([command]).arg(race()).stdout(writer).output().unwrap();
        assert!(
            output.status.success() && stderr(&output).contains("pipe was closed"),
            "{}",
            stderr(&output)
        );
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        assert_refused(kstrace([command]).arg(race()).stdout(full), &["No space left"]);
    }
}

#[test]
fn a_cut_and_a_damaged_recording_say_so() {
    let dir = tempfile::tempdir().unwrap();
    let (file, mut bytes) = (dir.path().join("file"), fs::read(race()).unwrap());
    let middle = bytes.len() / 2;
    fs::write(&file, &bytes[..middle]).unwrap();
    assert!(stdout_of(kstrace(["report"]).arg(&file)).contains("The recording is incomplete"));
    bytes[middle] ^= 1;
    fs::write(&file, &bytes).unwrap();
    assert!(stdout_of(kstrace(["report"]).arg(&file)).contains("The recording is damaged"));
}

#[test]
fn the_screen_is_redrawn_on_request_and_restored_after_a_key_and_after_a_signal() {
    for leave in ["q", "TERM"] {
        let dir = tempfile::tempdir().unwrap();
        let tmux = |arguments: &[&str]| {
            stdout_of(Command::new("tmux").arg("-S").arg(dir.path().join("socket")).args(arguments))
        };
        let script = format!(
            "before=$(stty -g); sh -c 'echo $$ >pid; exec \"$0\" view \"$1\"' '{}' '{}'; [ $(stty -g) = $before ] && echo restored; sleep 60",
            program("kstrace").display(),
            race().display()
        );
        tmux(&["new-session", "-d", "-c", dir.path().to_str().unwrap(), "sh", "-c", &script]);
        eventually("the TUI", || tmux(&["capture-pane", "-p"]).contains("q quit"));
        let tty = tmux(&["display", "-p", "#{pane_tty}"]);
        fs::write(tty.trim(), "\x1b[2J").unwrap();
        eventually("a wiped screen", || !tmux(&["capture-pane", "-p"]).contains("q quit"));
        tmux(&["send-keys", "C-l"]);
        eventually("the TUI again", || tmux(&["capture-pane", "-p"]).contains("q quit"));
        match leave {
            "q" => tmux(&["send-keys", "q"]),
            _ => stdout_of(Command::new("sh").args(["-c", "kill $(cat pid)"]).current_dir(&dir)),
        };
        eventually("the old terminal modes", || tmux(&["capture-pane", "-p"]).contains("restored"));
        assert_eq!(tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        tmux(&["kill-server"]);
    }
}

#[test]
fn the_man_page_and_completions_cover_every_command() {
    let page = stdout_of(&mut kstrace(["man"]));
    assert!(
        [".TH kstrace 1", ".SS kstrace service install", r"\-\-fail\-on"]
            .iter()
            .all(|part| page.contains(part)),
        "{page}"
    );
    let script = stdout_of(&mut kstrace(["completions", "bash"]));
    let ask = "COMP_WORDS=(kstrace export --red); COMP_CWORD=2; _kstrace kstrace --red export; echo $COMPREPLY";
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("script"), format!("{script}\n{ask}")).unwrap();
    assert_eq!(stdout_of(Command::new("bash").arg(dir.path().join("script"))), "--redact\n");
}
