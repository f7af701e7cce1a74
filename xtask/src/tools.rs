//! Installs the programs that the tasks need into the cache, on first use.

pub mod azurite;
pub mod clients;
pub mod conda;
pub mod debian;
pub mod valkey;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::preflight::problem;
use crate::{files, host, paths, process, progress};

/// Fills the tools folder `name`, unless it holds `contents` already. Says so before it starts.
pub fn install_once(
    name: &str,
    contents: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = paths::cache()?.join("tools").join(name);
    // Written last, so that an interrupted install starts over.
    let receipt = folder.join(".installed");
    let is_installed = || fs::read_to_string(&receipt).is_ok_and(|it| it == contents);
    if is_installed() {
        return Ok(folder);
    }
    let _lock = files::lock(&folder)?;
    // Whoever held the lock may have done it.
    if !is_installed() {
        progress::report("tools", format!("Installing {contents} into {}", folder.display()));
        files::remove(&folder)?;
        install(&folder).with_context(|| format!("cannot install {contents}"))?;
        files::write(&receipt, contents)?;
    }
    Ok(folder)
}

/// conda-forge's Prometheus lacks it, so it is the user's own, or else Debian's.
pub fn promtool() -> Result<PathBuf> {
    match process::find("promtool") {
        Some(own) => Ok(own),
        None => Ok(debian::unpack("promtool", &["prometheus/bookworm"])?.join("usr/bin/promtool")),
    }
}

pub fn check_promtool() -> Result<()> {
    if process::find("promtool").is_some() || debian::is_host() {
        return Ok(());
    }
    // A distribution's package would start a Prometheus server too.
    let install = if host::is_linux() {
        format!(
            "curl -fL https://github.com/prometheus/prometheus/releases/download/v2.42.0/prometheus-2.42.0.linux-{}.tar.gz \
             | sudo tar -xz -C /usr/local/bin --strip-components=1 --wildcards '*/promtool'",
            host::architecture()?
        )
    } else {
        "brew install prometheus".to_owned()
    };
    Err(problem(
        "promtool is not in PATH. It comes with Prometheus, and tests the alerts.",
        install,
    ))
}

/// conda-forge lacks it, so it is Debian's, or on another system the user's own.
pub fn busybox() -> Result<PathBuf> {
    if debian::is_host() {
        return Ok(debian::unpack("busybox", &["busybox-static/bookworm"])?.join("bin/busybox"));
    }
    process::find("busybox").ok_or_else(|| {
        problem(
            "busybox is not in PATH. It is the shell of the suites' images.",
            "sudo apt-get install busybox-static || sudo dnf install busybox",
        )
    })
}

pub fn helm() -> Result<PathBuf> {
    conda::program("helm", "kubernetes-helm=4.2.0")
}
