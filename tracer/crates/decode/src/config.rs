//! A kubelet's effective settings: defaults, then `--config`, then drop-ins, then flags.

use std::collections::BTreeMap;

use events::{Effect, Problem, SECOND, Settings, paths, text_of};

use super::{
    duration,
    files::{MAX_ENTRIES, Root},
    schema,
    yaml::Item,
};

const MAX_DROP_IN_DEPTH: usize = 8;
const MAX_GATES: usize = 256;

/// The config files that apply, lowest precedence first, and the flags above them.
struct Layers<'a> {
    flags: &'a BTreeMap<String, String>,
    documents: Vec<Item>,
    /// The directory of `--config`, when that is the first document.
    main_dir: Option<&'a str>,
}

impl Layers<'_> {
    /// A later null removes a field, as in a JSON merge patch.
    fn field(&self, name: &str) -> Option<&Item> {
        self.documents.iter().rev().find_map(|document| document.field(name))
    }

    fn text(&self, flag: &str, field: &str) -> Option<String> {
        let text =
            self.flags.get(flag).map(String::as_str).or_else(|| self.field(field)?.as_text());
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn flag(&self, flag: &str) -> Option<String> {
        self.flags.get(flag).filter(|text| !text.is_empty()).cloned()
    }

    fn port(&self, flag: &str, field: &str) -> Option<u16> {
        match self.flags.get(flag) {
            Some(text) => text.parse().ok(),
            None => u16::try_from(self.field(field)?.as_integer()?).ok(),
        }
    }
}

/// Never fails: a broken config is what the user came to see, so it is reported in `problems`.
pub fn discover(root: &Root, working_dir: &str, flags: &BTreeMap<String, String>) -> Settings {
    let mut layers = Layers { flags, documents: Vec::new(), main_dir: None };
    let absolute = |path: String| paths::absolute(working_dir, &path).into_owned();
    let config_file = layers.flag("config").map(absolute);
    let (mut files, mut problems) = (Vec::from_iter(config_file.clone()), Vec::new());
    let (config_dir, mut gate_files) = (layers.flag("config-dir").map(absolute), BTreeMap::new());
    if let Some(dir) = &config_dir {
        find_drop_ins(root, dir, 0, &mut files, &mut problems);
    }
    for file in &files {
        let (document, found) = match root.read(file) {
            Ok(bytes) => schema::read(file, &bytes, &schema::CONFIG),
            Err(error) => (None, vec![error.problem(file)]),
        };
        if document.is_some() && Some(file) == config_file.as_ref() {
            layers.main_dir = Some(paths::parent(file));
        }
        let gates = document
            .iter()
            .filter_map(|document| document.get("featureGates"))
            .flat_map(Item::entries);
        gate_files.extend(gates.take(MAX_GATES).map(|gate| (gate.key.clone(), file.clone())));
        problems.extend(found);
        if let Some(document) = document {
            // The kubelet itself says which gate it refuses, and a drop-in can complete another file.
            let mut found = if files.len() == 1 {
                schema::validate_config(file, &document, None)
            } else {
                schema::validate_config_values(file, &document)
            };
            found.retain(|problem| problem.effect == Effect::Refused);
            problems.extend(found.into_iter().take(schema::MAX_PROBLEMS));
            layers.documents.push(document);
        }
    }
    let settings = effective(&layers, working_dir, config_file.is_some());
    Settings { config_file, config_dir, files, gate_files, problems, ..settings }
}

/// The settings of a kubelet that has this config, and no flags.
pub fn of_document(file: &str, document: Item) -> Settings {
    effective(
        &Layers {
            flags: &BTreeMap::new(),
            documents: vec![document],
            main_dir: Some(paths::parent(file)),
        },
        "/",
        true,
    )
}

fn effective(layers: &Layers<'_>, working_dir: &str, has_config_file: bool) -> Settings {
    let absolute = |path: String| paths::absolute(working_dir, &path).into_owned();
    // Only the main file's relative paths start from its own directory.
    let path = |flag: &str, field: &str| {
        let is_overridden = layers.flags.contains_key(flag)
            || layers.documents.iter().skip(1).any(|document| document.field(field).is_some());
        let base = layers.main_dir.filter(|_| !is_overridden).unwrap_or(working_dir);
        Some(paths::absolute(base, &layers.text(flag, field)?).into_owned())
    };
    let period = layers
        .text("file-check-frequency", "fileCheckFrequency")
        .and_then(|text| duration::parse(&text));
    // Without a config file, the kubelet keeps the defaults that it had before there was one.
    let default_read_only_port = if has_config_file { 0 } else { 10255 };
    Settings {
        working_dir: working_dir.to_owned(),
        static_pod_path: path("pod-manifest-path", "staticPodPath"),
        file_check_frequency_ns: period.filter(|period| *period > 0).unwrap_or(20 * SECOND),
        healthz_port: layers.port("healthz-port", "healthzPort").unwrap_or(10248),
        healthz_bind_address: layers
            .text("healthz-bind-address", "healthzBindAddress")
            .unwrap_or_else(|| "127.0.0.1".to_owned()),
        port: layers.port("port", "port").filter(|port| *port != 0).unwrap_or(10250),
        read_only_port: layers
            .port("read-only-port", "readOnlyPort")
            .unwrap_or(default_read_only_port),
        root_dir: layers.flag("root-dir").map_or_else(|| "/var/lib/kubelet".to_owned(), absolute),
        pod_logs_dir: path("", "podLogsDir").unwrap_or_else(|| "/var/log/pods".to_owned()),
        runtime_endpoint: layers
            .text("container-runtime-endpoint", "containerRuntimeEndpoint")
            .unwrap_or_else(|| "unix:///run/containerd/containerd.sock".to_owned()),
        kubeconfig: layers.flag("kubeconfig").map(absolute),
        bootstrap_kubeconfig: layers.flag("bootstrap-kubeconfig").map(absolute),
        hostname_override: layers.flag("hostname-override"),
        node_ip: layers.flag("node-ip"),
        cgroup_driver: layers
            .text("cgroup-driver", "cgroupDriver")
            .or_else(|| Some("cgroupfs".to_owned())),
        // An empty value means that pods get no copy.
        resolv_conf: path("resolv-conf", "resolvConf").or_else(|| {
            let is_unset =
                !layers.flags.contains_key("resolv-conf") && layers.field("resolvConf").is_none();
            is_unset.then(|| "/etc/resolv.conf".to_owned())
        }),
        client_ca_file: layers.flag("client-ca-file").map(absolute).or_else(|| {
            let of = |document: &Item| {
                document.text("authentication.x509.clientCAFile").map(str::to_owned)
            };
            let file = layers.documents.iter().rev().find_map(of)?;
            Some(paths::absolute(layers.main_dir.unwrap_or(working_dir), &file).into_owned())
        }),
        tls_cert_file: path("tls-cert-file", "tlsCertFile"),
        ..Settings::default()
    }
}

/// Walks as Go's `WalkDir` does: by name, entering each directory where it sorts.
fn find_drop_ins(
    root: &Root,
    dir: &str,
    depth: usize,
    files: &mut Vec<String>,
    problems: &mut Vec<Problem>,
) {
    let listing = root.find(dir).and_then(|handle| Ok((handle.list()?, handle)));
    let (names, handle) = match listing {
        Ok(listing) => listing,
        Err(error) => return problems.push(super::files::ReadError::from(error).problem(dir)),
    };
    for name in names {
        let path = format!("{dir}/{}", text_of(name.as_encoded_bytes()));
        if handle.path().join(&name).symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            if depth < MAX_DROP_IN_DEPTH {
                find_drop_ins(root, &path, depth + 1, files, problems);
            }
        } else if path.ends_with(".conf") && files.len() < MAX_ENTRIES {
            files.push(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn settings(files: &[(&str, &str)], flags: &[(&str, &str)]) -> Settings {
        let dir = tempfile::tempdir().unwrap();
        for (name, body) in files {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{body}\n")).unwrap();
        }
        let flags =
            flags.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        discover(&Root::at(dir.path()).unwrap(), "/cwd", &flags)
    }

    #[test]
    fn flags_beat_drop_ins_which_beat_the_config() {
        let files = [
            ("k/config", "staticPodPath: /a\nhealthzPort: 1\nport: 1\nfileCheckFrequency: 1s"),
            ("d/10/x.conf", "healthzPort: 2\nport: 2"),
            ("d/10.conf", "healthzPort: 3\nfileCheckFrequency: null"),
            ("d/99.yaml", "healthzPort: 4"),
        ];
        let found =
            settings(&files, &[("config", "/k/config"), ("config-dir", "/d"), ("port", "5")]);
        assert_eq!(found.files, ["/k/config", "/d/10/x.conf", "/d/10.conf"]);
        assert_eq!(found.static_pod_path.as_deref(), Some("/a"));
        assert_eq!((found.healthz_port, found.port), (3, 5));
        assert_eq!(found.file_check_frequency_ns, 20 * SECOND);
    }

    #[test]
    fn a_relative_path_starts_from_where_the_kubelet_starts_it() {
        let main = ("k/config", "staticPodPath: pods");
        let config = ("config", "../k/config");
        let path = |files: &[_], flags: &[_]| settings(files, flags).static_pod_path.unwrap();
        assert_eq!(path(&[main], &[config]), "/k/pods");
        assert_eq!(path(&[main], &[config, ("pod-manifest-path", "pods")]), "/cwd/pods");
        assert_eq!(
            path(&[main, ("d/a.conf", "staticPodPath: pods")], &[config, ("config-dir", "/d")]),
            "/cwd/pods"
        );
    }

    #[test]
    fn zero_is_the_default_period_but_turns_healthz_off() {
        let found =
            settings(&[("c", "fileCheckFrequency: 0s\nhealthzPort: 0")], &[("config", "/c")]);
        assert_eq!((found.file_check_frequency_ns, found.healthz_port), (20 * SECOND, 0));
    }

    #[test]
    fn a_broken_config_is_reported_and_flags_still_count() {
        let found = settings(&[("c", "a: b: c")], &[("config", "/c"), ("pod-manifest-path", "/m")]);
        assert_eq!(found.problems[0].place(), "/c:3");
        assert_eq!(found.static_pod_path.as_deref(), Some("/m"));
        assert_eq!(settings(&[], &[("config", "/c")]).problems[0].effect, Effect::Missing);
    }
}
