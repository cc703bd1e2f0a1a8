//! What the paths that a kubelet touches say about its pods.

use std::borrow::Cow;

/// Where the kubelet links each container's log once the container has started.
pub const CONTAINER_LOG_LINKS: &str = "/var/log/containers";

/// The kubelet's OOM watcher opens this just after its node name is settled.
pub const KERNEL_LOG: &str = "/dev/kmsg";
/// Where runtimes look for the network config unless they are told otherwise.
pub const CNI_DIR: &str = "/etc/cni/net.d";

/// Resolves `path` against `base` by its text alone, as Go's `filepath.Join` does.
pub fn absolute<'a>(base: &str, path: &'a str) -> Cow<'a, str> {
    let is_clean = |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    if path.strip_prefix('/').is_some_and(is_clean) {
        return path.into();
    }
    let base = if path.starts_with('/') { "" } else { base };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/")).into()
}

/// What follows `dir/` in `path`.
pub fn below<'a>(dir: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(dir.trim_end_matches('/'))?.strip_prefix('/')
}

/// Whether `path` is `dir`, or lies below it.
pub fn is_within(dir: &str, path: &str) -> bool {
    path == dir || below(dir, path).is_some()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None => ".",
    }
}

/// The UID in `ROOT/pods/UID[/...]`.
pub fn pod_uid<'a>(root_dir: &str, path: &'a str) -> Option<&'a str> {
    below("pods", below(root_dir, path)?)?.split('/').next()
}

/// `LOGS/NAMESPACE_NAME_UID[/CONTAINER[/...]]`: the one path that ties a pod's name to its UID.
#[derive(Debug, PartialEq)]
pub struct PodLogPath<'a> {
    pub namespace: &'a str,
    /// With the node's name as its suffix, for a static pod.
    pub name: &'a str,
    pub uid: &'a str,
    pub container: Option<&'a str>,
}

pub fn pod_log<'a>(pod_logs_dir: &str, path: &'a str) -> Option<PodLogPath<'a>> {
    let mut parts = below(pod_logs_dir, path)?.split('/');
    let mut fields = parts.next()?.splitn(3, '_');
    Some(PodLogPath {
        namespace: fields.next()?,
        name: fields.next()?,
        uid: fields.next()?,
        container: parts.next(),
    })
}

/// The node name that a kubelet makes of a hostname.
pub fn node_name(hostname: &str) -> String {
    hostname.trim().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_joined_and_cleaned() {
        assert_eq!(absolute("/etc/k", "../m/./pods/"), "/etc/m/pods");
        assert_eq!(absolute("/ignored", "/a//b"), "/a/b");
        assert_eq!(absolute("/", "../.."), "/");
    }

    #[test]
    fn a_sibling_with_the_same_prefix_is_not_below() {
        assert_eq!(below("/etc/manifests", "/etc/manifests.new/a"), None);
        assert_eq!(pod_uid("/var/k", "/var/k/pods/abc/volumes"), Some("abc"));
        assert_eq!(pod_uid("/var/k", "/var/k/pods"), None);
    }

    #[test]
    fn a_log_path_names_the_pod() {
        let expected =
            PodLogPath { namespace: "ns", name: "web-n1", uid: "abc", container: Some("main") };
        assert_eq!(pod_log("/logs", "/logs/ns_web-n1_abc/main/0.log"), Some(expected));
    }
}
