//! Installs the programs that the tasks need into the cache, on first use.

pub mod conda;
pub mod debian;
pub mod valkey;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{files, paths, process};

/// Fills the tools folder `name`, unless it holds `contents` already. Says so before it starts.
pub fn install_once(
    name: &str,
    contents: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = paths::cache()?.join("tools").join(name);
    let _lock = files::lock(&folder)?;
    // Written last, so that an interrupted install starts over.
    let receipt = folder.join(".installed");
    if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == contents) {
        println!("Installing {contents} into {}", folder.display());
        files::remove(&folder)?;
        install(&folder).with_context(|| format!("cannot install {contents}"))?;
        files::write(&receipt, contents)?;
    }
    Ok(folder)
}

/// The user's own copy of a program, or else conda-forge's.
pub fn find_or_install(program: &str, package: &str) -> Result<PathBuf> {
    process::find(program).map_or_else(|| conda::program(program, package), Ok)
}

pub fn kubectl() -> Result<PathBuf> {
    // The wrapper may be in PATH, and must never end up calling itself.
    let is_wrapper = |path: &PathBuf| path.ends_with("target/bin/kubectl");
    let own = process::find_all("kubectl").into_iter().find(|path| !is_wrapper(path));
    own.map_or_else(|| conda::program("kubectl", "kubernetes-client=1.34.3"), Ok)
}

/// conda-forge's Prometheus lacks it.
pub fn promtool() -> Result<PathBuf> {
    match process::find("promtool") {
        Some(own) => Ok(own),
        None if debian::is_host() => {
            Ok(debian::unpack("promtool", &["prometheus/bookworm"])?.join("usr/bin/promtool"))
        }
        None => anyhow::bail!("promtool is not in PATH; install Prometheus, then run this again"),
    }
}

pub fn helm() -> Result<PathBuf> {
    conda::program("helm", "kubernetes-helm=4.2.0")
}
