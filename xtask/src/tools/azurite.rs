//! Microsoft's emulator of Azure Storage, which is published only for Node.js.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::conda;
use crate::process::Run;

const PACKAGE: &str = "azurite@3.35.0";
/// Its dependencies are taken as they were on this day, so that a new release of one changes no test.
const AS_OF: &str = "2026-12-01";

pub fn node() -> Result<PathBuf> {
    Ok(conda::environment("nodejs", &["nodejs=24"])?.join("bin/node"))
}

/// Returns the script with which [`node`] serves blobs.
pub fn install() -> Result<PathBuf> {
    let node = node()?;
    let folder = super::install_once("azurite", &format!("{PACKAGE} as of {AS_OF}"), |folder| {
        fs::create_dir_all(folder)?;
        Command::new(&node)
            .arg(node.with_file_name("npm"))
            .args(["install", PACKAGE, "--before", AS_OF, "--ignore-scripts", "--no-audit"])
            .arg("--prefix")
            .arg(folder)
            .run_quietly()
    })?;
    Ok(folder.join("node_modules/.bin/azurite-blob"))
}
