//! `cargo xtask kubectl`: kubectl against the cluster of the last `deploy`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::paths;

pub fn run(args: &[OsString]) -> Result<()> {
    let wrapper = paths::kubectl_wrapper();
    ensure!(wrapper.exists(), "nothing is deployed from here; run `cargo xtask deploy` first");
    // Becoming kubectl hands it the terminal, the signals and the exit code.
    let error = Command::new(&wrapper).args(args).exec();
    Err(error).with_context(|| format!("cannot start {}", wrapper.display()))
}
