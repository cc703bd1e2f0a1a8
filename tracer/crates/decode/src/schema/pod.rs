//! The commonest ways in which a well-formed Pod fails the kubelet's validation. For the rest, the
//! kubelet's own log tells.

use events::{Effect, Problem};

use crate::yaml::Item;

/// Volume sources and environment sources that need the API server.
const API_VOLUMES: [&str; 7] =
    ["secret", "configMap", "persistentVolumeClaim", "csi", "ephemeral", "azureFile", "glusterfs"];
const API_PROJECTIONS: [&str; 5] =
    ["secret", "configMap", "serviceAccountToken", "clusterTrustBundle", "podCertificate"];
const API_ENVIRONMENT: [&str; 4] =
    ["valueFrom.secretKeyRef", "valueFrom.configMapKeyRef", "secretRef", "configMapRef"];

struct Findings<'f> {
    file: &'f str,
    problems: Vec<Problem>,
}

fn is_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !name.is_empty()
        && name.chars().all(is_allowed)
        && !name.starts_with('-')
        && !name.ends_with('-')
}

impl Findings<'_> {
    fn refuse(&mut self, near: &Item, field: &str, message: String) {
        let line = near.get(field).unwrap_or(near).line;
        self.problems.push(Problem::new(self.file, line, Effect::Refused, message));
    }

    fn label(&mut self, node: &Item, path: &str, field: &str) {
        if !node.text(field).is_some_and(|name| name.len() <= 63 && is_label(name)) {
            self.refuse(
                node,
                field,
                format!("{path}.{field} must be 1 to 63 lower-case letters, digits and dashes"),
            );
        }
    }

    fn one_of(&mut self, node: &Item, path: &str, field: &str, allowed: &[&str]) {
        if node.text(field).is_some_and(|value| !allowed.contains(&value)) {
            self.refuse(
                node,
                field,
                format!("{path}.{field} must be one of {}", allowed.join(", ")),
            );
        }
    }

    fn references(&mut self, nodes: &[Item], fields: &[&str]) {
        for node in nodes {
            let is_set = |found: &&Item| {
                found
                    .as_text()
                    .map_or(!found.entries().is_empty() || !found.items().is_empty(), |text| {
                        !text.is_empty()
                    })
            };
            for (field, found) in
                fields.iter().filter_map(|field| Some((field, node.get(field).filter(is_set)?)))
            {
                let message = format!(
                    "a static pod may not use {field}, which needs the API server; from 1.34 the kubelet refuses the file"
                );
                self.problems.push(Problem::new(
                    self.file,
                    found.line,
                    Effect::RefusedByNewer,
                    message,
                ));
            }
        }
    }

    fn container(&mut self, container: &Item, path: &str, spec: &Item) {
        self.label(container, path, "name");
        if container.text("image").is_none() {
            self.refuse(container, "image", format!("{path}.image is required"));
        }
        self.one_of(container, path, "imagePullPolicy", &["Always", "IfNotPresent", "Never"]);
        for (index, mount) in container.list("volumeMounts").iter().enumerate() {
            if !spec.list("volumes").iter().any(|volume| volume.text("name") == mount.text("name"))
            {
                self.refuse(
                    mount,
                    "name",
                    format!("{path}.volumeMounts[{index}] names no volume in spec.volumes"),
                );
            }
            if mount.text("mountPath").is_none() {
                self.refuse(
                    mount,
                    "mountPath",
                    format!("{path}.volumeMounts[{index}].mountPath is required"),
                );
            }
        }
        for (index, port) in container.list("ports").iter().enumerate() {
            let number = |field| port.get(field).and_then(Item::as_integer).unwrap_or(0);
            if !(1..=65535).contains(&number("containerPort")) {
                self.refuse(
                    port,
                    "containerPort",
                    format!("{path}.ports[{index}].containerPort must be from 1 to 65535"),
                );
            } else if spec.is_true("hostNetwork")
                && ![0, number("containerPort")].contains(&number("hostPort"))
            {
                self.refuse(port, "hostPort", format!("{path}.ports[{index}].hostPort must equal containerPort on the host's network"));
            }
        }
        self.references(container.list("env"), &API_ENVIRONMENT);
        self.references(container.list("envFrom"), &API_ENVIRONMENT);
    }
}

pub fn validate(file: &str, root: &Item) -> Vec<Problem> {
    let mut found = Findings { file, problems: Vec::new() };
    let (metadata, spec) = (root.get("metadata").unwrap_or(root), root.get("spec").unwrap_or(root));
    match root.text("metadata.name") {
        None => found.refuse(root, "metadata", "metadata.name is required".to_owned()),
        // The kubelet appends a dash and the node's name before it validates.
        Some(name) if name.len() > 251 || !format!("{name}-n").split('.').all(is_label) => {
            found.refuse(
                metadata,
                "name",
                "metadata.name may hold only lower-case letters, digits, dashes and dots"
                    .to_owned(),
            );
        }
        Some(_) => {}
    }
    if root.text("metadata.namespace").is_some() {
        found.label(metadata, "metadata", "namespace");
    }
    if root.list("spec.containers").is_empty() {
        found.refuse(root, "spec", "spec.containers must hold at least one container".to_owned());
    }
    found.one_of(spec, "spec", "restartPolicy", &["Always", "OnFailure", "Never"]);
    let mut names = std::collections::HashSet::new();
    for list in ["initContainers", "containers"] {
        for (index, container) in spec.list(list).iter().enumerate().take(super::MAX_PROBLEMS * 10)
        {
            let path = format!("spec.{list}[{index}]");
            found.container(container, &path, spec);
            if container.text("name").is_some_and(|name| !names.insert(name)) {
                found.refuse(
                    container,
                    "name",
                    format!("{path}.name is the name of another container"),
                );
            }
        }
    }
    for (index, volume) in spec.list("volumes").iter().enumerate() {
        found.label(volume, &format!("spec.volumes[{index}]"), "name");
        found.references(volume.list("projected.sources"), &API_PROJECTIONS);
    }
    found.references(spec.list("volumes"), &API_VOLUMES);
    found.references(
        std::slice::from_ref(spec),
        &["serviceAccountName", "serviceAccount", "imagePullSecrets", "resourceClaims"],
    );
    found.problems
}
