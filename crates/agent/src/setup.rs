//! What the init containers do. The image has no shell.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use valkey_operator_contract::path;

/// Copies this program to where the server's container finds it.
pub fn install(folder: &Path) -> Result<()> {
    copy(&std::env::current_exe()?, &folder.join(path::AGENT_PROGRAM))
}

/// Valkey loads only a module that may be executed, which a file of a ConfigMap may not.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let draft = to.with_extension("new");
    to.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::copy(from, &draft))
        .and_then(|_| fs::set_permissions(&draft, Permissions::from_mode(0o755)))
        .and_then(|()| fs::rename(&draft, to))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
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
