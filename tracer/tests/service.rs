//! Installing the boot recorder into an image, and reading what it kept.
#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

mod support;

use std::{fs, os::unix::fs::symlink};

use support::*;

const UNIT: &str = "etc/systemd/system/kstrace.service";
const LINK: &str = "etc/systemd/system/sysinit.target.wants/kstrace.service";

#[test]
fn the_unit_goes_into_an_image_and_comes_out_again() {
    let image = tempfile::tempdir().unwrap();
    stdout_of(
        kstrace(["service", "install", "--keep", "3", "--dir", "/var/my boots", "--root"])
            .arg(image.path()),
    );
    let unit = fs::read_to_string(image.path().join(LINK)).unwrap();
    let program =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=/")?.split(' ').next()).unwrap();
    assert!(
        unit.contains(r#"service run "--dir=/var/my boots" --keep=3 "#)
            && image.path().join(program).is_file(),
        "{unit}"
    );
    let names_the_kubelet = |line: &&str| line.contains("kubelet.service");
    assert!(
        unit.lines().filter(names_the_kubelet).map(|line| &line[..7]).eq(["Before="]),
        "{unit}"
    );
    stdout_of(kstrace(["service", "uninstall", "--root"]).arg(image.path()));
    assert!(
        [UNIT, LINK, program].iter().all(|path| image
            .path()
            .join(path)
            .symlink_metadata()
            .is_err())
    );
}

#[test]
fn an_images_link_leads_nowhere_outside_it_and_a_foreign_unit_is_kept() {
    let (image, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let inside = image.path().join(outside.path().strip_prefix("/").unwrap());
    fs::create_dir_all(&inside).unwrap();
    symlink(outside.path(), image.path().join("etc")).unwrap();
    stdout_of(kstrace(["service", "install", "--root"]).arg(image.path()));
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    fs::write(inside.join(&UNIT["etc/".len()..]), "[Unit]").unwrap();
    for action in ["install", "uninstall"] {
        assert_refused(
            kstrace(["service", action, "--root"]).arg(image.path()),
            &["not made by kstrace"],
        );
    }
}

#[test]
fn boots_lists_each_recording_and_report_opens_the_latest() {
    let dir = tempfile::tempdir().unwrap();
    assert_refused(kstrace(["report", "--dir"]).arg(dir.path()), &["holds no boot recording"]);
    fs::write(dir.path().join("boot-0001.kst"), "").unwrap();
    fs::copy(race(), dir.path().join("boot-0002.kst")).unwrap();
    let boots = json_of(kstrace(["boots", "--json", "--dir"]).arg(dir.path()));
    assert!(
        boots[0]["verdict"].to_string().contains("it is empty") && boots[1]["ready_ns"].is_i64(),
        "{boots}"
    );
    assert_eq!(boots[1]["verdict"], export(&race())["verdict"]);
    assert_eq!(
        stdout_of(kstrace(["report", "--dir"]).arg(dir.path())),
        stdout_of(kstrace(["report"]).arg(race()))
    );
}

#[test]
fn a_masked_unit_stays_and_a_name_that_no_unit_can_hold_is_refused() {
    let image = tempfile::tempdir().unwrap();
    let install = |dir: &str| {
        let mut command = kstrace(["service", "install", "--dir", dir, "--root"]);
        command.arg(image.path());
        command
    };
    assert_refused(&mut install("/var/a\rb"), &["control character"]);
    fs::create_dir_all(image.path().join(UNIT).parent().unwrap()).unwrap();
    symlink("/dev/null", image.path().join(UNIT)).unwrap();
    assert_refused(&mut install("/var/a"), &["is masked"]);
    assert!(image.path().join(UNIT).is_symlink());
}

#[test]
fn only_a_unit_that_writes_metrics_may_write_into_anothers_directory() {
    let may = |flags: &[&str]| {
        stdout_of(kstrace(["service", "unit"]).args(flags)).contains("CAP_DAC_OVERRIDE")
    };
    assert!(may(&["--prometheus", "/var/lib/node_exporter/kstrace.prom"]) && !may(&[]));
}
