//! Creates the files that kstrace writes: private, the invoking user's, and never through a symlink.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::{OpenOptionsExt, fchown},
    path::Path,
};

use anyhow::{Context, Result, bail};

/// Says whether there is something to replace.
pub fn check(path: &Path, force: bool) -> Result<bool> {
    let name = path.display();
    match fs::symlink_metadata(path) {
        Ok(found) if !found.is_file() => {
            bail!("{name} exists and is not a regular file; choose another path")
        }
        Ok(_) if !force => {
            bail!("{name} already exists; choose another path, or pass --force to replace it")
        }
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => bail!("cannot reach {name} ({error}); choose another path"),
    }
}

pub fn create(path: &Path, force: bool) -> Result<File> {
    let replace = check(path, force)?;
    let create = || {
        // Unlinking, unlike truncating, cannot be steered into another file by a link.
        if replace {
            fs::remove_file(path)?;
        }
        File::options().write(true).create_new(true).mode(0o600).open(path)
    };
    let file = create().map_err(|error| {
        anyhow::anyhow!(
            "cannot create {} ({error}); choose a directory that exists and is writable",
            path.display()
        )
    })?;
    let id = |name| env::var(name).ok()?.parse().ok();
    if rustix::process::geteuid().is_root() {
        // Some filesystems have no owners; the file is of use all the same.
        let _ = fchown(&file, id("SUDO_UID"), id("SUDO_GID"));
    }
    Ok(file)
}

/// Writes a whole file, and leaves an earlier one as it was if that fails.
pub fn write(
    path: &Path,
    force: bool,
    content: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> Result<()> {
    let replace = check(path, force)?;
    let staged = if replace {
        path.with_added_extension(format!("{}.partial", std::process::id()))
    } else {
        path.to_owned()
    };
    let mut out = io::BufWriter::new(create(&staged, false)?);
    let written = content(&mut out)
        .and_then(|()| io::Write::flush(&mut out))
        .and_then(|()| fs::rename(&staged, path));
    if written.is_err() {
        let _ = fs::remove_file(&staged);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}
