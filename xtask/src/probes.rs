//! Builds the probe object, which is checked in so that kstrace installs with stable Rust alone.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::host;

/// Pinned: a new compiler can emit code that older verifiers refuse, and the linker must share
/// its LLVM.
const RUST: &str = "1.95.0";
const LINKER: &str = "bpf-linker@0.13.0";
const LINKER_FEATURE: &str = "llvm-22";
const OBJECT: &str = "tracer-ebpf/prebuilt/probes.o";
const STAMP: &str = "tracer-ebpf/prebuilt/probes.stamp";

pub fn rebuild(shell: &Shell) -> Result<()> {
    if !cmd!(shell, "rustc --version").read()?.contains(RUST) {
        cmd!(shell, "rustup toolchain install {RUST} --profile minimal").run()?;
        shell.set_var("RUSTUP_TOOLCHAIN", RUST);
    }
    let tools = host::cache_dir()?.join("bpf");
    let sysroot = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    let library = rust_source(shell)?;
    let linker = linker(shell, &sysroot, &tools)?;

    host::step("compiling the probes");
    let cargo_home = PathBuf::from(shell.var("CARGO_HOME")?);
    let mut flags = vec![
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        format!("-Clinker={}", linker.display()),
    ];
    // The object must not name the machine that built it.
    let registries = shell.read_dir(cargo_home.join("registry/src"))?;
    let places = registries.iter().map(|registry| (registry.as_path(), "crates"));
    for (from, to) in places.chain([(host::root(), "kstrace"), (&library, "rust")]) {
        flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    }
    cmd!(shell, "cargo build --package tracer-ebpf --features probes --profile probes")
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .run()?;
    let built = host::target_dir().join("bpfel-unknown-none/probes/probes");
    shell.write_file(OBJECT, shell.read_binary_file(built)?)?;
    Ok(shell.write_file(STAMP, stamp()?)?)
}

fn rust_source(shell: &Shell) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let sysroot = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    let conda = host::cache_dir()?.join("rust-source");
    if conda.join(LIBRARY).exists() {
        return Ok(conda.join(LIBRARY));
    }
    if sysroot.join(LIBRARY).exists() || cmd!(shell, "rustup component add rust-src").run().is_ok()
    {
        return Ok(sysroot.join(LIBRARY));
    }
    cmd!(shell, "micromamba create -q -y -p {conda} -c conda-forge --no-deps rust-src={RUST}")
        .run()
        .context("rust-src is needed, and neither rustup nor micromamba could fetch it")?;
    Ok(conda.join(LIBRARY))
}

/// Builds bpf-linker against rustc's own LLVM, which saves installing another.
fn linker(shell: &Shell, sysroot: &Path, tools: &Path) -> Result<PathBuf> {
    let linker = tools.join("bin/bpf-linker");
    if linker.exists() {
        return Ok(linker);
    }
    host::step("building bpf-linker");
    let llvm = shell
        .read_dir(sysroot.join("lib"))?
        .into_iter()
        .find(|path| path.to_string_lossy().contains("/libLLVM.so."))
        .context("this Rust toolchain ships no libLLVM")?;
    let prefix = tools.join("llvm");
    shell.remove_path(&prefix)?;
    let lib = shell.create_dir(prefix.join("lib"))?;
    symlink(&llvm, lib.join("libLLVM.so"))?;
    symlink(&llvm, lib.join(llvm.file_name().unwrap_or_default()))?;
    cmd!(shell, "cargo install {LINKER} --locked --no-default-features --root {tools}")
        .args(["--features", LINKER_FEATURE])
        .env("LLVM_PREFIX", prefix)
        .run()?;
    Ok(linker)
}

/// Ties the object to all that it was built from.
fn stamp() -> Result<String> {
    let root = host::root();
    let mut files = host::files_under(&root.join("tracer-ebpf/src"))?;
    files.extend(["tracer-ebpf/Cargo.toml", OBJECT].map(|file| root.join(file)));
    let mut stamp = format!("rustc {RUST}\n{LINKER}\n");
    let lock = fs::read_to_string(root.join("Cargo.lock"))?;
    for package in lock.split("[[package]]\n") {
        if let [_, name, _, version, ..] = package.split('"').collect::<Vec<_>>()[..]
            && name.starts_with("aya")
            && name.contains("ebpf")
        {
            stamp += &format!("{name}@{version}\n");
        }
    }
    for file in files {
        let digest = host::sha256(&fs::read(&file)?);
        stamp += &format!("{digest}  {}\n", file.strip_prefix(root)?.display());
    }
    Ok(stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checked_in_object_is_built_from_the_current_source() {
        let recorded = fs::read_to_string(host::root().join(STAMP)).unwrap();
        assert_eq!(recorded, stamp().unwrap(), "the probes are stale; run `cargo xtask probes`");
    }
}
