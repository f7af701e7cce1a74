//! ioredis and BullMQ.

use std::process::Command;

use anyhow::Result;

use super::{install_listed, source};
use crate::files;
use crate::image::Layer;
use crate::process::Run;
use crate::tools::conda;

pub fn add(layer: &mut Layer) -> Result<()> {
    let bin = conda::environment("nodejs", &["nodejs=24"])?.join("bin");
    let installed = install_listed("clients-node", "node/package-lock.json", |folder| {
        for file in ["package.json", "package-lock.json"] {
            files::write(&folder.join(file), files::read(&source("node").join(file))?)?;
        }
        Command::new(bin.join("node"))
            .current_dir(folder)
            .arg(bin.join("npm"))
            .args(["ci", "--omit=optional", "--ignore-scripts", "--no-audit"])
            .run_quietly()
    })?;
    layer.add_with_libraries("/usr/bin/node", &bin.join("node"))?;
    layer.add_tree("/app/node", &source("node"), &|name| name != "node_modules")?;
    let is_needed =
        |name: &str| ![".bin", ".map", ".md", ".ts"].iter().any(|it| name.ends_with(it));
    layer.add_tree("/app/node/node_modules", &installed.join("node_modules"), &is_needed)?;
    for name in ["bullmq", "ioredis"] {
        layer.add_script(&format!("/clients/{name}"), &format!("exec node /app/node/{name}.js"));
    }
    Ok(())
}
