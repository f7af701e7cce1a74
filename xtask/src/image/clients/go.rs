//! go-redis.

use std::process::Command;

use anyhow::Result;

use super::source;
use crate::image::Layer;
use crate::paths;
use crate::process::Run;
use crate::tools::conda;

pub fn add(layer: &mut Layer) -> Result<()> {
    let program = paths::output("clients/go-redis");
    // Go has caches of its own, for modules and for what it has compiled.
    Command::new(conda::program("go", "go-nocgo=1.26")?)
        .current_dir(source("go"))
        .env_remove("GOROOT")
        .env("CGO_ENABLED", "0")
        .args(["build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o"])
        .arg(&program)
        .run_quietly()?;
    layer.add_program("/clients/go-redis", &program)
}
