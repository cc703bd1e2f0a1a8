//! The machine that the tasks run on: paths, packages and privileges.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Instant,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use xshell::{Cmd, Shell, cmd};

pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    // mke2fs is in sbin, which is not on an ordinary user's PATH.
    shell.set_var("PATH", format!("{}:/usr/sbin:/sbin", shell.var("PATH")?));
    Ok(shell)
}

/// Where images, Kubernetes binaries and the BPF toolchain are kept between runs.
pub fn cache_dir() -> Result<PathBuf> {
    let dir = env::var_os("KSTRACE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&env::var_os("XDG_CACHE_HOME")?).join("kstrace")))
        .or_else(|| Some(env::home_dir()?.join(".cache/kstrace")))
        .context("there is no home directory; set KSTRACE_CACHE")?;
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir.canonicalize()?)
}

pub fn step(what: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let seconds = START.elapsed().as_secs();
    eprintln!("==> [{}:{:02}] {what}", seconds / 60, seconds % 60);
}

pub fn has_program(shell: &Shell, name: &str) -> bool {
    let path = shell.var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|dir| dir.join(name).is_file())
}

pub fn as_root<'a>(shell: &'a Shell, program: impl AsRef<OsStr>) -> Cmd<'a> {
    if rustix::process::geteuid().is_root() {
        shell.cmd(program.as_ref())
    } else {
        shell.cmd("sudo").arg(program)
    }
}

/// Where a process of `isolated` can read the id that the kernel's probes know it by.
pub const OUTER_SELF: &str = "/run/outer-proc/self";

/// Runs its arguments as root, in private mount, network, UTS and pid namespaces, and out of reach
/// of this machine's own runtime and systemd.
pub fn isolated(shell: &Shell) -> Cmd<'_> {
    // The inner shell stays as process 1, which reaps orphans and takes no signal.
    let script = r#"mount -t tmpfs run /run && ip link set lo up && mount --mkdir --bind /proc /run/outer-proc &&
        exec unshare --pid --kill-child --mount-proc sh -c '"$@"; exit' sh "$@""#;
    as_root(shell, "unshare").args(["--mount", "--net", "--uts", "sh", "-c", script, "sh"])
}

/// Installs those of the Debian packages that are missing.
pub fn install(shell: &Shell, packages: &[&str]) -> Result<()> {
    install_with(shell, packages, &[])
}

/// From the backports, if apt has them: that QEMU does not lock up, and the older one cannot be
/// installed beside any part of it.
pub fn install_qemu(shell: &Shell, package: &str) -> Result<()> {
    let from_backports = ["--target-release", "*-backports"];
    let policy = cmd!(shell, "apt-cache {from_backports...} policy {package}");
    let has_them = policy.quiet().ignore_stderr().read().is_ok();
    install_with(shell, &[package], if has_them { &from_backports } else { &[] })
}

fn install_with(shell: &Shell, packages: &[&str], options: &[&str]) -> Result<()> {
    let installed = |package: &&str| {
        let query = cmd!(shell, "dpkg-query --show --showformat").args(["${Status}", package]);
        query.quiet().ignore_stderr().read().is_ok_and(|status| status.ends_with(" installed"))
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|name| !installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    step(&format!("installing {names}"));
    let apt = || as_root(shell, "env").args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    // One unreachable third-party repository fails the update, though the rest is usable.
    apt().arg("update").ignore_status().run()?;
    let install =
        apt().args(["install", "--yes", "--no-install-recommends"]).args(options).args(missing);
    install.ignore_stdout().run().with_context(|| format!("cannot install {names}"))
}

/// The programs of Debian packages that would start a daemon if they were installed.
pub fn unpacked_programs(shell: &Shell, packages: &[&str]) -> Result<PathBuf> {
    let dir = cache_dir()?.join(packages.join("+"));
    if !dir.exists() {
        step(&format!("unpacking {}", packages.join(" ")));
        as_root(shell, "apt-get").args(["-qq", "update"]).ignore_status().run()?;
        let work = tempfile::tempdir_in(cache_dir()?)?;
        let _inside = shell.push_dir(work.path());
        cmd!(shell, "apt-get -qq -o APT::Sandbox::User=root download {packages...}").run()?;
        for package in shell.read_dir(".")? {
            cmd!(shell, "dpkg-deb --extract {package} root").quiet().run()?;
        }
        fs::rename(work.path().join("root"), &dir)?;
    }
    Ok(dir.join("usr/bin"))
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Every file below `dir`, sorted.
pub fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
