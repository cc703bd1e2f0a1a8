//! `lint`.

use std::path::PathBuf;

use anyhow::Result;

use super::{CHECK_FAILED, console};
use crate::{lint::Lint, output};

pub fn run(paths: &[PathBuf], minor: Option<u32>, json: bool) -> Result<u8> {
    let lint = Lint::of(paths, minor)?;
    console::print(|out| {
        if json { output::lint::json(out, &lint) } else { output::lint::text(out, &lint) }
    })?;
    Ok(if lint.passes() { 0 } else { CHECK_FAILED })
}
