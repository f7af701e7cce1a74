//! A node's container runtime, as it imports an archive.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::machine::Node;

pub fn go_architecture(processor: &str) -> &'static str {
    if processor == "x86_64" { "amd64" } else { "arm64" }
}

/// Also holds the image's label against its programs, which only running them would show.
pub fn import(node: &mut Node, archive: &Path, full_node: Option<&str>) -> Result<()> {
    ensure!(full_node != Some(&node.name), "ctr: no space left on device");
    let archive = unpack(&fs::read(archive)?)?;
    let file =
        |name: &Value| archive.get(name.as_str().unwrap_or_default()).context("no such file");
    let manifest: Value = serde_json::from_slice(file(&"manifest.json".into())?)?;
    let config: Value = serde_json::from_slice(file(&manifest[0]["Config"])?)?;
    ensure!(config["architecture"] == node.architecture, "ctr: image might be filtered out");
    let programs = unpack(file(&manifest[0]["Layers"][0])?)?;
    let runs = |program: &Vec<u8>| program.starts_with(node.architecture.as_bytes());
    ensure!(programs.values().all(runs), "exec format error");
    let tags: Vec<String> = serde_json::from_value(manifest[0]["RepoTags"].clone())?;
    node.images.extend(tags.iter().map(|tag| tag.replace("docker.io/library/", "")));
    Ok(())
}

fn unpack(tar: &[u8]) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries()? {
        let (mut entry, mut contents) = (entry?, Vec::new());
        entry.read_to_end(&mut contents)?;
        files.insert(entry.path()?.display().to_string(), contents);
    }
    Ok(files)
}
