//! What the kubelet's validation asks of its config's fields together, and of its feature gates.

use events::{Effect, Problem, SECOND};

use super::{CONFIG, values::Findings};
use crate::{duration, yaml::Item};

/// The values of a file that later ones may add to.
pub fn validate_values(file: &str, root: &Item) -> Vec<Problem> {
    of_values(file, root).problems
}

fn of_values<'f>(file: &'f str, root: &Item) -> Findings<'f> {
    let mut found = Findings::of(file, root, CONFIG.kind);
    if root.text("cgroupDriver").is_some_and(|name| !["systemd", "cgroupfs"].contains(&name)) {
        found.report(
            root.get("cgroupDriver").and_then(|it| it.line),
            Effect::Ignored,
            "cgroupDriver must be systemd or cgroupfs; the kubelet takes any other word for cgroupfs".to_owned(),
        );
    }
    found
}

/// A file that is a kubelet's whole config. `minor` is that kubelet's version.
pub fn validate(file: &str, root: &Item, minor: Option<u32>) -> Vec<Problem> {
    let mut found = of_values(file, root);
    let number = |field| root.get(field).and_then(Item::as_integer);
    let period = |field| root.text(field).and_then(duration::parse).unwrap_or(0);
    let has = |field| root.text(field).is_some();
    let is_off = |field| root.get(field).is_some() && !root.is_true(field);
    let enforced: Vec<&str> = match root.get("enforceNodeAllocatable") {
        Some(list) => list.items().iter().filter_map(Item::as_text).collect(),
        None => vec!["pods"],
    };
    let enforces = |start| enforced.iter().any(|it| it.starts_with(start));
    let (grace, critical) =
        (period("shutdownGracePeriod"), period("shutdownGracePeriodCriticalPods"));
    let lacks_grace = root.get("evictionSoft").map_or(&[][..], Item::entries).iter().any(|soft| {
        !matches!(soft.node.as_text(), Some("0%" | "100%"))
            && root.get("evictionSoftGracePeriod").and_then(|it| it.field(&soft.key)).is_none()
    });
    let faults = [
        (
            number("imageGCLowThresholdPercent").unwrap_or(80)
                >= number("imageGCHighThresholdPercent").unwrap_or(85),
            if number("imageGCHighThresholdPercent").is_some() {
                "imageGCHighThresholdPercent"
            } else {
                "imageGCLowThresholdPercent"
            },
            "must leave the low threshold (80 by default) below the high one (85 by default)",
        ),
        (lacks_grace, "evictionSoft", "has a signal that evictionSoftGracePeriod lacks"),
        (has("systemCgroups") && !has("cgroupRoot"), "systemCgroups", "needs cgroupRoot"),
        (
            enforces("system-") && !has("systemReservedCgroup"),
            "enforceNodeAllocatable",
            "needs systemReservedCgroup",
        ),
        (
            enforces("kube-") && !has("kubeReservedCgroup"),
            "enforceNodeAllocatable",
            "needs kubeReservedCgroup",
        ),
        (
            enforces("none") && enforced.len() > 1,
            "enforceNodeAllocatable",
            "can have nothing beside none",
        ),
        (
            is_off("cgroupsPerQOS") && enforced.iter().any(|it| *it != "none"),
            "cgroupsPerQOS",
            "can be false only if enforceNodeAllocatable is []",
        ),
        (
            has("reservedSystemCPUs") && (has("systemReservedCgroup") || has("kubeReservedCgroup")),
            "reservedSystemCPUs",
            "cannot go with systemReservedCgroup or kubeReservedCgroup",
        ),
        (
            critical > grace,
            "shutdownGracePeriodCriticalPods",
            "must not exceed shutdownGracePeriod",
        ),
        (
            [grace, critical].iter().any(|it| (1..SECOND).contains(it)),
            "shutdownGracePeriod",
            "and its critical part must be 0s, or 1s or more",
        ),
        (
            grace > 0 && !root.list("shutdownGracePeriodByPodPriority").is_empty(),
            "shutdownGracePeriodByPodPriority",
            "cannot go with shutdownGracePeriod",
        ),
        (
            root.is_true("serializeImagePulls") && number("maxParallelImagePulls") > Some(1),
            "maxParallelImagePulls",
            "can exceed 1 only if serializeImagePulls is false",
        ),
        (
            (1..=Some(period("imageMinimumGCAge")).filter(|age| *age != 0).unwrap_or(120 * SECOND))
                .contains(&period("imageMaximumGCAge")),
            "imageMaximumGCAge",
            "must exceed imageMinimumGCAge (2m by default)",
        ),
        (
            has("containerLogMonitorInterval")
                && period("containerLogMonitorInterval") < 3 * SECOND,
            "containerLogMonitorInterval",
            "must be 3s or more",
        ),
        (
            root.is_true("enableSystemLogQuery") && is_off("enableSystemLogHandler"),
            "enableSystemLogQuery",
            "needs enableSystemLogHandler",
        ),
    ];
    for (_, field, fault) in faults.into_iter().filter(|(holds, ..)| *holds) {
        found.refuse(root, field, format!("{field} {fault}"));
    }
    for gate in root.get("featureGates").into_iter().flat_map(Item::last_entries) {
        if let Some((effect, fault)) =
            judge_gate(&gate.key, matches!(*gate.node.value, crate::yaml::Value::Bool(true)), minor)
        {
            found.report(gate.line, effect, fault);
        }
    }
    found.problems
}

/// A row of gates.txt.
#[derive(Default)]
struct Gate {
    name: &'static str,
    added: Option<u32>,
    removed: Option<u32>,
    locked: Option<(u32, bool)>,
}

fn gates() -> impl Iterator<Item = Gate> {
    let lines = include_str!("gates.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).map(|row| {
        let mut parts = row.split(',');
        let name = parts.next().unwrap_or_default();
        let minor =
            |mark: char| parts.clone().find_map(|part| part.strip_prefix(mark)?.parse().ok());
        let locked =
            minor('t').map(|minor| (minor, true)).or(minor('f').map(|minor| (minor, false)));
        Gate { name, added: minor('+'), removed: minor('-'), locked }
    })
}

fn judge_gate(name: &str, is_on: bool, minor: Option<u32>) -> Option<(Effect, String)> {
    let Some(gate) = gates().find(|gate| gate.name == name) else {
        return Some(match gates().find(|gate| strsim::damerau_levenshtein(&gate.name.to_lowercase(), &format!("{:.80}", name.to_lowercase())) <= 1) {
            Some(near) => (Effect::Refused, format!("there is no such feature gate; did you mean \"{}\"?", near.name)),
            None => (Effect::Unknown, "this feature gate is unknown to kstrace; a kubelet that does not know it either will not start".to_owned()),
        });
    };
    let locked = gate.locked.filter(|(_, value)| *value != is_on);
    let faults = [
        gate.removed.map(|from| (minor >= Some(from), format!("was removed in 1.{from}"))),
        locked.map(|(from, value)| {
            (minor >= Some(from), format!("can only be {value} from 1.{from} on"))
        }),
        gate.added
            .filter(|_| minor.is_some())
            .map(|from| (minor < Some(from), format!("came only in 1.{from}"))),
    ];
    let (_, fault) =
        faults.into_iter().flatten().find(|(applies, _)| *applies || minor.is_none())?;
    Some(match minor {
        Some(_) => (Effect::Refused, format!("the feature gate {name} {fault}")),
        None => (
            Effect::Unknown,
            format!("the feature gate {name} {fault}; pass --kubelet-version to have that judged"),
        ),
    })
}
