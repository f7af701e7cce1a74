//! What the init containers do. The image has no shell.

use std::fs;
use std::os::unix::fs::lchown;
use std::path::Path;

use anyhow::{Context, Result};
use valkey_operator_contract::path;

/// Copies this program to where the server's container finds it.
pub fn install(folder: &Path) -> Result<()> {
    let target = folder.join(path::AGENT_PROGRAM);
    let draft = target.with_extension("new");
    fs::copy(std::env::current_exe()?, &draft)
        .and_then(|_| fs::rename(&draft, &target))
        .with_context(|| format!("cannot write {}", target.display()))
}

/// Gives away a folder and all in it, following no link.
pub fn chown(path: &Path, user: u32, group: u32) -> Result<()> {
    lchown(path, Some(user), Some(group))
        .with_context(|| format!("cannot change the owner of {}", path.display()))?;
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            chown(&entry?.path(), user, group)?;
        }
    }
    Ok(())
}
