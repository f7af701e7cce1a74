//! Calls cargo from inside `cargo run`.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::paths;
use crate::process::Run;

pub fn command() -> Command {
    in_workspace(Command::new(program()))
}

/// Takes only processor time that nothing else wants.
pub fn idle_command() -> Command {
    let mut nice = Command::new("nice");
    nice.args(["-n", "19"]).arg(program());
    in_workspace(nice)
}

fn program() -> OsString {
    env::var_os("CARGO").unwrap_or("cargo".into())
}

fn in_workspace(mut cargo: Command) -> Command {
    cargo.current_dir(paths::workspace());
    // These describe the xtask. Some build scripts watch them, and would rebuild on every switch
    // between `cargo` and `cargo xtask`.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Where cargo puts what it builds, after `CARGO_TARGET_DIR` and its configuration files.
pub fn target_folder() -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let json = command().args(["metadata", "--format-version=1", "--no-deps"]).read()?;
    Ok(serde_json::from_str::<Metadata>(&json)?.target_directory)
}
