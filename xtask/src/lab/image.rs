//! The guest's root disk, kernel and initrd.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::host;

/// The directory that holds `root.img`, `vmlinuz` and `initrd`; built once for each recipe.
pub fn root(shell: &Shell) -> Result<PathBuf> {
    host::install(shell, &["qemu-system-x86", "e2fsprogs"])?;
    let recipe = host::root().join("xtask/lab/build-root.sh");
    let digest = host::sha256(&shell.read_binary_file(&recipe)?);
    let cache = host::cache_dir()?;
    let dir = cache.join(format!("root-{}", &digest[..12]));
    if !dir.exists() {
        host::install(shell, &["mmdebstrap", "debian-archive-keyring"])?;
        host::step("building the guest's Debian image; this takes a few minutes, once");
        let building = tempfile::tempdir_in(&cache)?;
        host::as_root(shell, "bash").arg(recipe).arg(building.path()).run()?;
        std::fs::rename(building.path(), &dir)?;
    }
    Ok(dir)
}

/// Packs a directory as an ext4 disk: the cloud kernel has no 9p.
pub fn pack(shell: &Shell, dir: &Path, disk: &Path) -> Result<()> {
    Ok(cmd!(shell, "mke2fs -q -t ext4 -d {dir} {disk} 2G").quiet().ignore_stdout().run()?)
}
