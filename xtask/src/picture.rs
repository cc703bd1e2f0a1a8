//! The README's picture: the TUI in a real terminal, on a recording of a real kubelet.

use std::time::Duration;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::{build, host};

const RECORDING: &str = "tracer/tests/recordings/boot-two-faults.kst";
const PICTURE: &str = "docs/tui.svg";

pub fn draw(shell: &Shell) -> Result<()> {
    host::install(shell, &["tmux"])?;
    let kstrace = build::artifact(
        cmd!(
            shell,
            "cargo build --locked --workspace --exclude kstrace-fuzz --exclude tracer-ebpf"
        ),
        "kstrace",
    )?;
    let dir = tempfile::tempdir()?;
    let socket = dir.path().join("socket");
    let tmux = || {
        cmd!(shell, "tmux -u -f /dev/null -S {socket}")
            .env("LC_ALL", "C.UTF-8")
            .env_remove("NO_COLOR")
            .quiet()
    };
    tmux()
        .args(["new-session", "-d", "-x", "110", "-y", "23"])
        .arg(kstrace)
        .args(["view", RECORDING])
        .run()?;
    for _ in 0..100 {
        std::thread::sleep(Duration::from_millis(200));
        let screen = tmux().args(["capture-pane", "-p", "-e"]).read()?;
        if screen.contains("quit") {
            tmux().arg("kill-server").run()?;
            shell.write_file(
                PICTURE,
                anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(&screen),
            )?;
            return Ok(());
        }
    }
    tmux().arg("kill-server").run()?;
    bail!("the TUI never appeared")
}
