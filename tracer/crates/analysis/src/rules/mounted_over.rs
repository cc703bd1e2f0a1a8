//! A filesystem is mounted over the kubelet's root directory after it has started to use that.

use events::{Event, paths};

use super::{Case, subjects};
use crate::{
    finding::{Finding, Link, Severity},
    model::{Run, Timeline},
    text::duration,
};

rule!("mounted-over", Kernel & Mounts);

fn find<'a>(Case { timeline, .. }: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    timeline.runs.iter().filter_map(|run| judge(timeline, run)).collect()
}

fn judge<'a>(timeline: &Timeline<'a>, run: &Run<'a>) -> Option<Finding<'a>> {
    let root_dir = &run.settings()?.root_dir;
    // Reading its config from there is no use of it yet.
    let pods_dir = format!("{root_dir}/pods");
    let uses_it = |event: &&&Event| {
        event
            .file_call()
            .is_some_and(|call| call.succeeded() && paths::is_within(&pods_dir, &call.path))
    };
    let used = if run.start_seen { run.calls.iter().find(uses_it)? } else { run.exec };
    let mut mounts = timeline
        .host
        .mounts
        .iter()
        .filter(|(event, _)| (used.at_ns..run.end_ns).contains(&event.at_ns));
    let (event, mount) =
        mounts.find(|(_, mount)| mount.is_new && paths::is_within(root_dir, &mount.path))?;
    let (point, device) = (&mount.mount_point, &mount.device);
    Some(Finding {
        severity: Severity::Warning,
        cause: format!("{point} was mounted over the kubelet's files"),
        summary: format!(
            "{device} ({}) was mounted on {point} {} after the kubelet had begun to use {root_dir}, which hides its pods' directories, sockets and checkpoints.",
            mount.fs_type,
            duration(event.at_ns - used.at_ns)
        ),
        fix: format!(
            "Give the kubelet's unit RequiresMountsFor={}. The running kubelet needs a restart.",
            mount.path
        ),
        holds_up: vec![Link::AnyPod],
        ongoing: run.exit.is_none(),
        evidence: vec![used, event],
        subjects: subjects([
            ("directory", Some(root_dir)),
            ("mount", Some(point)),
            ("device", Some(device)),
        ]),
        ..Finding::default()
    })
}
