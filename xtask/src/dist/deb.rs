//! The Debian package.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::VERSION;
use crate::build::Arch;

/// Each file that kstrace prints itself, and the arguments that make it do so.
const PRINTED: [(&str, &[&str]); 5] = [
    ("lib/systemd/system/kstrace.service", &["service", "unit"]),
    ("usr/share/man/man1/kstrace.1", &["man"]),
    ("usr/share/bash-completion/completions/kstrace", &["completions", "bash"]),
    ("usr/share/zsh/vendor-completions/_kstrace", &["completions", "zsh"]),
    ("usr/share/fish/vendor_completions.d/kstrace.fish", &["completions", "fish"]),
];

fn control(arch: Arch, program_bytes: u64) -> String {
    format!(
        "Package: kstrace
Version: {VERSION}
Architecture: {}
Maintainer: The kstrace developers
Installed-Size: {}
Section: admin
Priority: optional
Description: tells why a Kubernetes node was slow to start, or never did
 It traces the kubelet's start with kernel probes, and names the cause of a
 delay with its evidence. Its unit records each boot from the next one on.
",
        arch.name(),
        program_bytes.div_ceil(1024)
    )
}

pub fn build(shell: &Shell, arch: Arch, program: &Path, native: &Path, out: &Path) -> Result<()> {
    let work = tempfile::tempdir()?;
    let root = work.path();
    for (path, arguments) in PRINTED {
        shell.write_file(
            root.join(path),
            cmd!(shell, "{native} {arguments...}").quiet().output()?.stdout,
        )?;
    }
    cmd!(shell, "gzip -9n {root}/usr/share/man/man1/kstrace.1").quiet().run()?;
    let licences = ["LICENSE-MIT", "LICENSE-APACHE"].map(|file| shell.read_file(file));
    shell.write_file(
        root.join("usr/share/doc/kstrace/copyright"),
        licences.into_iter().collect::<Result<Vec<_>, _>>()?.join("\n"),
    )?;
    shell.write_file(root.join("DEBIAN/control"), control(arch, program.metadata()?.len()))?;
    cmd!(shell, "install -D -m 755 {program} {root}/usr/bin/kstrace").quiet().run()?;
    for script in ["postinst", "prerm", "postrm"] {
        cmd!(shell, "install -m 755 deploy/debian/{script}.sh {root}/DEBIAN/{script}")
            .quiet()
            .run()?;
    }
    cmd!(shell, "chmod -R u=rwX,go=rX {root}").quiet().run()?;
    // Every dpkg can unpack gzip.
    Ok(cmd!(shell, "dpkg-deb --root-owner-group -Zgzip --build {root} {out}")
        .quiet()
        .ignore_stdout()
        .run()?)
}
