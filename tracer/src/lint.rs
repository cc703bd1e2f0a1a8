//! Checks files before a kubelet has read them, with the parsers and wording of the live rules.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use analysis::{
    finding::{Finding, Severity},
    rules::{config_invalid, manifest_shadowed},
};
use anyhow::{Context, Result};
use decode::{
    config,
    files::{MAX_ENTRIES, ReadError, Root},
    manifest, schema, yaml,
};
use events::{Effect, PodDefinition, Problem, Settings, paths, text_of};

#[derive(Default)]
pub struct Lint {
    /// The minor version of the kubelet that is meant.
    minor: Option<u32>,
    /// Those that the kubelet would run, by file.
    pub pods: BTreeMap<String, PodDefinition>,
    pub configs: BTreeMap<String, Settings>,
    pub findings: Vec<Finding<'static>>,
}

fn name_of(path: &Path) -> String {
    text_of(path.as_os_str().as_encoded_bytes()).into_owned()
}

/// Goes by what a file says it is, however misspelt: on one node a path is a config, and on
/// another a manifest.
fn is_config(file: &str, bytes: &[u8]) -> bool {
    let says_kubelet = |root: &yaml::Item| {
        let mut values = ["kind", "apiVersion"]
            .into_iter()
            .filter_map(|key| schema::type_field(root, key)?.as_text());
        values.any(|value| value.to_lowercase().starts_with("kubelet"))
    };
    yaml::parse(file, bytes).is_ok_and(|document| says_kubelet(&document.root))
}

impl Lint {
    /// Fails only for a path that cannot be read at all.
    pub fn of(paths: &[PathBuf], minor: Option<u32>) -> Result<Self> {
        let mut lint = Self { minor, ..Self::default() };
        let mut files = BTreeMap::new();
        for path in paths {
            let unreadable =
                || format!("cannot read {}; check the path and its permissions", path.display());
            let handle = Root::default().find(path).with_context(unreadable)?;
            let mut found = vec![path.clone()];
            if handle.metadata()?.is_dir() {
                let names = handle.list().with_context(unreadable)?;
                anyhow::ensure!(
                    names.len() < MAX_ENTRIES,
                    "{} holds {MAX_ENTRIES} files or more; name them instead",
                    path.display()
                );
                found = names
                    .iter()
                    .filter(|name| !manifest::is_ignored(name.as_encoded_bytes()))
                    .map(|name| path.join(name))
                    .collect();
            }
            // A file that is named twice is still one file.
            for file in found {
                files
                    .entry(
                        paths::absolute("/", &name_of(&std::path::absolute(&file)?)).into_owned(),
                    )
                    .or_insert(file);
            }
        }
        let mut by_pod: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (absolute, path) in &files {
            let file = name_of(path);
            lint.check_file(path, &file, absolute)
                .with_context(|| format!("cannot read {file}; check its permissions"))?;
            if let Some(pod) = lint.pods.get(&file) {
                by_pod
                    .entry((paths::parent(absolute), pod.namespace.clone(), pod.name.clone()))
                    .or_default()
                    .push(file);
            }
        }
        for (winner, losers) in by_pod.values().filter_map(|files| files.split_last()) {
            for loser in losers {
                lint.findings.extend(
                    lint.pods
                        .remove(loser)
                        .map(|pod| manifest_shadowed::describe(loser, winner, &pod)),
                );
            }
        }
        Ok(lint)
    }

    fn report(&mut self, problem: &Problem, severity: Option<Severity>) {
        let finding = config_invalid::describe(problem);
        self.findings.push(Finding { severity: severity.unwrap_or(finding.severity), ..finding });
    }

    fn check_file(&mut self, path: &Path, file: &str, absolute: &str) -> io::Result<()> {
        let skipped = |why: &str| Problem::new(file, None, Effect::Unknown, why);
        let bytes = match Root::default().read(path) {
            Ok(bytes) => bytes,
            Err(ReadError::Io(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(error);
            }
            Err(_) if path.is_dir() => {
                self.report(
                    &skipped("it is a directory, and the kubelet does not look inside it"),
                    None,
                );
                return Ok(());
            }
            Err(error) => {
                self.report(&error.problem(file), Some(Severity::Error));
                return Ok(());
            }
        };
        let (mut problems, pod);
        if is_config(file, &bytes) {
            let document;
            (document, problems) = schema::read(file, &bytes, &schema::CONFIG);
            problems.extend(
                document
                    .iter()
                    .flat_map(|document| schema::validate_config(file, document, self.minor)),
            );
            problems.truncate(schema::MAX_PROBLEMS);
            let is_taken = problems.iter().all(|problem| problem.effect != Effect::Refused);
            self.configs.extend(
                document
                    .filter(|_| is_taken)
                    .map(|document| (file.to_owned(), config::of_document(absolute, document))),
            );
        } else if manifest::is_ignored(paths::file_name(file).as_bytes()) {
            problems = vec![skipped("its name starts with a dot, so the kubelet skips it")];
        } else {
            manifest::Manifest { pod, problems, .. } = manifest::parse(file, &bytes);
            let is_older =
                self.minor.is_some_and(|minor| minor < config_invalid::REFUSES_REFERENCES);
            problems.retain(|problem| !is_older || problem.effect != Effect::RefusedByNewer);
            let is_taken = problems.iter().all(|problem| problem.effect != Effect::RefusedByNewer);
            self.pods.extend(pod.filter(|_| is_taken).map(|pod| (file.to_owned(), pod)));
        }
        for problem in &problems {
            // A file that could not be checked must not pass.
            self.report(problem, (problem.effect == Effect::Unchecked).then_some(Severity::Error));
        }
        Ok(())
    }

    pub fn passes(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity == Severity::Info)
    }
}
