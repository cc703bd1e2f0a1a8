//! An OCI image archive that holds the static program and nothing else.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::VERSION;
use crate::{build::Arch, host};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
/// The same program gives the same digests.
const STEADY: [&str; 5] =
    ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"];

fn name() -> String {
    format!("localhost/kstrace:{VERSION}")
}

pub fn build(shell: &Shell, programs: &[(Arch, PathBuf)], out: &Path) -> Result<()> {
    let work = tempfile::tempdir()?;
    let (layout, files) = (work.path().join("layout"), work.path().join("files"));
    let blob = |media_type: &str, bytes: &[u8]| -> Result<Value> {
        let digest = host::sha256(bytes);
        shell.write_file(layout.join("blobs/sha256").join(&digest), bytes)?;
        Ok(
            json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": bytes.len()}),
        )
    };
    let document = |media_type: &str, value: Value| blob(media_type, value.to_string().as_bytes());
    let mut manifests = Vec::new();
    for (arch, program) in programs {
        cmd!(shell, "install -D -m 755 {program} {files}/usr/bin/kstrace").quiet().run()?;
        let layer = blob(
            LAYER,
            &cmd!(shell, "tar --create {STEADY...} --directory {files} usr")
                .quiet()
                .output()?
                .stdout,
        )?;
        let config = document(
            CONFIG,
            json!({
                "architecture": arch.name(),
                "os": "linux",
                "config": {"Env": ["PATH=/usr/bin", "LANG=C.UTF-8"], "Cmd": ["kstrace", "attach"]},
                "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
            }),
        )?;
        let mut manifest = document(
            MANIFEST,
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}),
        )?;
        manifest["platform"] = json!({"architecture": arch.name(), "os": "linux"});
        manifests.push(manifest);
    }
    let mut image =
        document(INDEX, json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}))?;
    image["annotations"] =
        json!({"io.containerd.image.name": name(), "org.opencontainers.image.ref.name": VERSION});
    shell.write_file(
        layout.join("index.json"),
        json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [image]}).to_string(),
    )?;
    shell.write_file(
        layout.join("oci-layout"),
        json!({"imageLayoutVersion": "1.0.0"}).to_string(),
    )?;
    Ok(cmd!(
        shell,
        "tar --create {STEADY...} --file {out} --directory {layout} oci-layout index.json blobs"
    )
    .quiet()
    .run()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_daemonset_names_this_image() {
        assert!(
            include_str!("../../../deploy/daemonset.yaml")
                .contains(&format!("image: {}\n", super::name()))
        );
    }
}
