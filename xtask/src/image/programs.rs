//! Builds static Linux programs. The agent runs inside any Valkey image, so it can link nothing.

use std::env::consts::ARCH;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::{cargo, paths};

/// From this version on, glibc resolves host names without loading a library.
const OLDEST_GLIBC: (u32, u32) = (2, 34);

#[derive(Clone, Copy)]
pub enum Programs {
    Operator,
    OperatorAndTestTools,
}

/// Returns the folder that holds the programs.
pub fn build(programs: Programs) -> Result<PathBuf> {
    if glibc_version().is_some_and(|version| version >= OLDEST_GLIBC) {
        build_on_host(programs)
    } else {
        build_in_docker(programs)
            .context("this host cannot link static Linux programs, so the build needs Docker")
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").read().ok()?;
    let mut numbers = answer.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn build_on_host(programs: Programs) -> Result<PathBuf> {
    // Naming the target keeps the flag away from procedural macros, which cannot be static.
    let target = format!("{ARCH}-unknown-linux-gnu");
    let mut build = cargo::command();
    build.env("RUSTFLAGS", "-C target-feature=+crt-static").env_remove("CARGO_ENCODED_RUSTFLAGS");
    build.args(["build", "--release", "--target", &target]);
    build.args([
        "-p",
        "valkey-operator",
        "-p",
        "valkey-operator-agent",
        "-p",
        "valkey-operator-backup",
    ]);
    if let Programs::OperatorAndTestTools = programs {
        build.args(["-p", "valkey-operator-e2e-tools"]);
    }
    build.run()?;
    Ok(cargo::target_folder()?.join(target).join("release"))
}

/// Takes only the files from Docker, so that every host packs the archive in the same way.
fn build_in_docker(programs: Programs) -> Result<PathBuf> {
    let stage = match programs {
        Programs::Operator => "operator",
        Programs::OperatorAndTestTools => "e2e-programs",
    };
    let folder = paths::output("image/programs");
    Command::new("docker")
        .args(["build", "--target", stage, "--output"])
        .args([&folder, &paths::workspace()])
        .run()?;
    Ok(folder)
}
