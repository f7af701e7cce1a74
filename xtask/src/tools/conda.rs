//! Programs from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::paths;
use crate::preflight::problem;
use crate::process::{self, Run};

pub fn micromamba() -> Result<PathBuf> {
    process::find("micromamba").ok_or_else(|| {
        problem(
            "micromamba is not in PATH. It installs the pinned tools from conda-forge.",
            r#""$SHELL" <(curl -L micro.mamba.pm/install.sh)"#,
        )
    })
}

/// Returns the prefix under which the packages are installed.
pub fn environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    super::install_once(name, &format!("{} from conda-forge", packages.join(", ")), |prefix| {
        Command::new(micromamba()?)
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
