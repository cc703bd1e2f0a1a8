//! What the lab builds once from Debian's packages, and the disks that it hands to a guest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::host;

/// The directory that `xtask/lab/build-NAME.sh` fills; built once for each recipe and its arguments.
pub fn built(shell: &Shell, name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let recipe = host::root().join(format!("xtask/lab/build-{name}.sh"));
    let (digest, cache) = (host::sha256(&shell.read_binary_file(&recipe)?), host::cache_dir()?);
    let dir = cache.join([&[name], arguments, &[&digest[..12]]].concat().join("-"));
    if !dir.exists() {
        host::install(shell, &["mmdebstrap", "debian-archive-keyring"])?;
        host::step(&format!("building the guest's {name}; this takes a few minutes, once"));
        let building = tempfile::tempdir_in(&cache)?;
        host::as_root(shell, "bash").arg(recipe).arg(building.path()).args(arguments).run()?;
        std::fs::rename(building.path(), &dir)?;
    }
    Ok(dir)
}

/// The directory that holds `root.img`, `vmlinuz` and `initrd`.
pub fn root(shell: &Shell, kernel: &str) -> Result<PathBuf> {
    host::install_qemu(shell, "qemu-system-x86")?;
    host::install(shell, &["e2fsprogs"])?;
    built(shell, "root", &[kernel])
}

/// Packs a directory as an ext4 disk: the cloud kernel has no 9p.
pub fn pack(shell: &Shell, dir: &Path, disk: &Path) -> Result<()> {
    Ok(cmd!(shell, "mke2fs -q -t ext4 -d {dir} {disk} 2G").quiet().ignore_stdout().run()?)
}
