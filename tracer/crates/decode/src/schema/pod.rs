//! What the kubelet's validation asks of a Pod's fields together. For the rarer rules, its own log tells.

use std::collections::HashSet;

use events::{Effect, Problem};

use super::{POD, fields::TYPES, formats, values::Findings};
use crate::yaml::Item;

/// Volume sources and environment sources that need the API server.
const API_VOLUMES: [&str; 7] =
    ["secret", "configMap", "persistentVolumeClaim", "csi", "ephemeral", "azureFile", "glusterfs"];
const API_PROJECTIONS: [&str; 5] =
    ["secret", "configMap", "serviceAccountToken", "clusterTrustBundle", "podCertificate"];
const API_ENVIRONMENT: [&str; 4] =
    ["valueFrom.secretKeyRef", "valueFrom.configMapKeyRef", "secretRef", "configMapRef"];

const HANDLERS: [&str; 5] = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

fn number(node: &Item, field: &str) -> i64 {
    node.get(field).and_then(Item::as_integer).unwrap_or(0)
}

/// How many of its type's fields an object sets. The kubelet drops any other key before it counts.
fn count_set(object: &Item, kind: &str) -> usize {
    TYPES[kind].iter().filter(|(field, _)| *field != "name" && object.get(field).is_some()).count()
}

fn references(found: &mut Findings<'_>, nodes: &[Item], fields: &[&str]) {
    let is_set = |it: &&Item| {
        it.as_text()
            .map_or(!it.entries().is_empty() || !it.items().is_empty(), |text| !text.is_empty())
    };
    for node in nodes {
        for (field, used) in
            fields.iter().filter_map(|field| Some((field, node.get(field).filter(is_set)?)))
        {
            let message = format!(
                "a static pod may not use {field}, which needs the API server; from 1.34 the kubelet refuses the file"
            );
            found.report(used.line, Effect::RefusedByNewer, message);
        }
    }
}

fn unique<'i>(
    found: &mut Findings<'_>,
    nodes: impl IntoIterator<Item = &'i Item>,
    field: &str,
    what: &str,
) {
    let mut seen = HashSet::new();
    for node in
        nodes.into_iter().filter(|node| node.text(field).is_some_and(|text| !seen.insert(text)))
    {
        found.refuse(node, field, format!("two {what} have the same {field}"));
    }
}

fn probes(found: &mut Findings<'_>, container: &Item, path: &str) {
    for field in [
        "livenessProbe",
        "startupProbe",
        "readinessProbe",
        "lifecycle.postStart",
        "lifecycle.preStop",
    ] {
        let Some(probe) = container.get(field) else { continue };
        if HANDLERS.iter().filter(|handler| probe.get(handler).is_some()).count() != 1 {
            found.refuse(
                container,
                field,
                format!(
                    "{path}.{field} must have exactly one of exec, httpGet, tcpSocket and the like"
                ),
            );
        }
        if ["livenessProbe", "startupProbe"].contains(&field)
            && number(probe, "successThreshold") > 1
        {
            found.refuse(
                probe,
                "successThreshold",
                format!("{path}.{field}.successThreshold must be 1"),
            );
        }
    }
}

fn container(
    found: &mut Findings<'_>,
    container: &Item,
    path: &str,
    (spec, volumes): (&Item, &HashSet<&str>),
) {
    for (index, mount) in container.list("volumeMounts").iter().enumerate() {
        if mount.text("name").is_some_and(|name| !volumes.contains(name)) {
            found.refuse(
                mount,
                "name",
                format!("{path}.volumeMounts[{index}] names no volume in spec.volumes"),
            );
        }
        if mount.text("mountPropagation") == Some("Bidirectional")
            && !container.is_true("securityContext.privileged")
        {
            found.refuse(
                mount,
                "mountPropagation",
                format!("{path} must be privileged for a Bidirectional mount"),
            );
        }
    }
    for (index, port) in container.list("ports").iter().enumerate() {
        if spec.is_true("hostNetwork")
            && ![0, number(port, "containerPort")].contains(&number(port, "hostPort"))
        {
            found.refuse(
                port,
                "hostPort",
                format!(
                    "{path}.ports[{index}].hostPort must equal containerPort on the host's network"
                ),
            );
        }
    }
    for (index, variable) in container.list("env").iter().enumerate() {
        let Some(source) = variable.get("valueFrom") else { continue };
        if variable.text("value").is_some() || count_set(source, "EnvVarSource") != 1 {
            found.refuse(
                variable,
                "valueFrom",
                format!("{path}.env[{index}] must have a value, or one source in valueFrom"),
            );
        }
    }
    for resource in ["cpu", "memory", "ephemeral-storage"] {
        let [request, limit] = ["requests", "limits"].map(|list| {
            formats::amount(&container.get("resources")?.get(list)?.field(resource)?.value)
        });
        // Rounding must not make 0.3 more than 300m.
        if request.zip(limit).is_some_and(|(request, limit)| request > limit * (1.0 + 1e-12)) {
            found.refuse(
                container,
                "resources.requests",
                format!("{path} requests more {resource} than its limit"),
            );
        }
    }
    let escalation = "securityContext.allowPrivilegeEscalation";
    if container.is_true("securityContext.privileged")
        && container.get(escalation).is_some()
        && !container.is_true(escalation)
    {
        found.refuse(
            container,
            escalation,
            format!("{path} is privileged, so allowPrivilegeEscalation cannot be false"),
        );
    }
    probes(found, container, path);
    unique(found, container.list("volumeMounts"), "mountPath", "volumeMounts");
    unique(found, container.list("ports"), "name", "ports");
    references(found, container.list("env"), &API_ENVIRONMENT);
    references(found, container.list("envFrom"), &API_ENVIRONMENT);
}

fn tolerations(found: &mut Findings<'_>, spec: &Item) {
    for (index, toleration) in spec.list("tolerations").iter().enumerate() {
        let exists = toleration.text("operator") == Some("Exists");
        let fault = match (toleration.text("key"), toleration.text("value")) {
            (None, _) if !exists => "has no key, so its operator must be Exists",
            (_, Some(_)) if exists => "has the operator Exists, so it can have no value",
            _ if toleration.get("tolerationSeconds").is_some()
                && toleration.text("effect") != Some("NoExecute") =>
            {
                "has tolerationSeconds, so its effect must be NoExecute"
            }
            _ => continue,
        };
        found.refuse(toleration, "operator", format!("spec.tolerations[{index}] {fault}"));
    }
}

pub fn validate(file: &str, root: &Item) -> Vec<Problem> {
    let mut findings = Findings::of(file, root, POD.kind);
    let (found, spec) = (&mut findings, root.get("spec").unwrap_or(root));
    match root.text("metadata.name") {
        None => found.refuse(root, "metadata", "metadata.name is required"),
        // The kubelet appends a dash and the node's name before it validates.
        Some(name) if !formats::is_subdomain(&format!("{name}-n")) => found.refuse(
            root,
            "metadata.name",
            "metadata.name may hold only lower-case letters, digits, dashes and dots",
        ),
        Some(_) => {}
    }
    if root.get("spec").is_none() {
        found.refuse(root, "spec", "spec.containers is required");
    }
    if spec.text("dnsPolicy") == Some("None") && spec.list("dnsConfig.nameservers").is_empty() {
        found.refuse(
            spec,
            "dnsPolicy",
            "with dnsPolicy None, spec.dnsConfig.nameservers is required",
        );
    }
    let volumes = spec.list("volumes");
    let names = volumes.iter().filter_map(|volume| volume.text("name")).collect();
    for list in ["initContainers", "containers"] {
        for (index, each) in spec.list(list).iter().enumerate() {
            container(found, each, &format!("spec.{list}[{index}]"), (spec, &names));
        }
    }
    for (index, volume) in volumes.iter().enumerate() {
        if count_set(volume, "Volume") > 1 {
            found.refuse(volume, "name", format!("spec.volumes[{index}] has more than one source"));
        }
        references(found, volume.list("projected.sources"), &API_PROJECTIONS);
    }
    unique(
        found,
        spec.list("initContainers").iter().chain(spec.list("containers")),
        "name",
        "containers",
    );
    unique(found, volumes, "name", "volumes");
    tolerations(found, spec);
    references(found, volumes, &API_VOLUMES);
    references(
        found,
        std::slice::from_ref(spec),
        &["serviceAccountName", "serviceAccount", "imagePullSecrets", "resourceClaims"],
    );
    findings.problems
}
