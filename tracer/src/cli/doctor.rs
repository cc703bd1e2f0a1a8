//! `doctor`: can this node be traced, and what would be found.

use anyhow::Result;

use super::{COULD_NOT_RUN, console};
use crate::{
    output::summary,
    source::{
        discovery::{self, Kubelet},
        kernel::{self, Targets, preflight},
    },
    text::printable,
};

type Check = fn() -> Result<(), preflight::Error>;

const CHECKS: [(&str, Check); 5] = [
    ("privileges", preflight::privileges),
    ("lockdown", preflight::lockdown),
    ("kernel BTF", || preflight::kernel_offsets().map(drop)),
    ("tracepoints", || preflight::with_tracefs(|_| Ok(()))),
    ("probes", kernel::try_attaching),
];

pub fn run(targets: &Targets) -> Result<u8> {
    let mut lines = Vec::new();
    let mut failures: Vec<String> = Vec::new();
    let is_privileged = preflight::privileges().is_ok();
    for (name, check) in CHECKS {
        let needs_the_others = name == "probes" && !failures.is_empty();
        if needs_the_others || (name == "tracepoints" && !is_privileged) {
            lines.push(format!("skipped  {name}"));
        } else if let Err(error) = check() {
            lines.push(format!("FAILED   {name}: {error}"));
            failures.push(error.to_string());
        } else {
            lines.push(format!("ok       {name}"));
        }
    }
    let running = targets.running()?;
    if running.is_empty() {
        lines.push(
            "note     no kubelet is running; one that starts after kstrace is traced from its exec"
                .to_owned(),
        );
    }
    for pid in running.into_iter().filter(|_| is_privileged) {
        let kubelet = Kubelet::running(pid).map_err(|error| error.to_string());
        match kubelet.and_then(|kubelet| discovery::inspect(&kubelet, None)) {
            Ok(node) => {
                lines.push(format!(
                    "ok       {} is running as pid {pid}",
                    node.kubelet.process.comm
                ));
                lines.extend(
                    summary::settings(&node.settings)
                        .iter()
                        .map(|(name, value)| format!("           {name:<14}{value}")),
                );
            }
            Err(reason) => lines.push(format!("note     pid {pid}: {reason}")),
        }
    }
    console::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))))?;
    let Some(first) = failures.first() else { return Ok(0) };
    console::say(&format!("this node cannot be traced: {first}"));
    Ok(COULD_NOT_RUN)
}
