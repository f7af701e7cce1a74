//! Programs from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::paths;
use crate::process::{self, Run};

/// Returns the prefix under which the packages are installed.
pub fn environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    super::install_once(name, &format!("{} from conda-forge", packages.join(", ")), |prefix| {
        let micromamba = process::find("micromamba")
            .context("micromamba is not in PATH; install it, then run this command again")?;
        Command::new(micromamba)
            .env("MAMBA_ROOT_PREFIX", paths::cache()?.join("mamba"))
            .args(["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"])
            .arg("--prefix")
            .arg(prefix)
            .args(packages)
            .run_quietly()
    })
}

pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    Ok(environment(name, &[package])?.join("bin").join(name))
}
