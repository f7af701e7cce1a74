//! Where things are kept.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub fn workspace() -> PathBuf {
    // Clones that share a target folder may share this binary too, so the run-time value wins.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let mut folder = PathBuf::from(xtask);
    folder.pop();
    folder
}

/// What the xtask makes for the user. It stays in the workspace wherever cargo's output goes.
pub fn output(path: &str) -> PathBuf {
    workspace().join("target").join(path)
}

/// The kubectl that points at the cluster of the last `deploy`.
pub fn kubectl_wrapper() -> PathBuf {
    output("bin/kubectl")
}

/// Tools and the state of clusters, which must outlive `cargo clean`.
pub fn cache() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let folder = configured
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no cache folder; set HOME or XDG_CACHE_HOME")?;
    Ok(folder.join("valkey-operator"))
}
