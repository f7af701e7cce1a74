//! cargo, and the build in Docker. A "program" is its architecture and the source's text.

use std::fs::{self, File};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::images::go_architecture;
use crate::machine::{self, BuildBehaviour, Call, Machine};
use crate::{folder, with_machine};

/// Only a bound on a test that would hang.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn cargo(machine: &Machine, call: &Call) -> Result<String> {
    let target_folder = folder()?.join("cargo-target");
    match call.words()[..] {
        ["metadata", ..] => Ok(json!({"target_directory": target_folder}).to_string()),
        ["build", ..] => {
            ensure!(machine.has_static_libc, "/usr/bin/ld: cannot find -lc");
            let target = call.value("--target")?;
            ensure!(target.starts_with(&machine.processor), "can't find crate for `core`");
            let profile = call.value("--profile")?.replace("dev", "debug");
            let output = target_folder.join(target).join(profile);
            build(machine, &output, &call.values("--bin"), go_architecture(&machine.processor))
        }
        _ => call.unknown(),
    }
}

pub fn buildx(machine: &Machine, call: &Call) -> Result<String> {
    let arguments = call.values("--build-arg");
    let programs = arguments.iter().find_map(|argument| argument.strip_prefix("PROGRAMS="));
    let programs = Vec::from_iter(programs.unwrap_or_default().split(' '));
    let architecture = call.value("--platform")?.trim_start_matches("linux/");
    build(machine, call.value("--output")?.as_ref(), &programs, architecture)
}

fn build(
    machine: &Machine,
    folder: &Path,
    programs: &[&str],
    architecture: &str,
) -> Result<String> {
    ensure!(machine.build != BuildBehaviour::Fails, "error[E0308]: mismatched types");
    fs::create_dir_all(folder)?;
    for program in programs {
        fs::write(folder.join(program), format!("{architecture} {}", machine.source))?;
    }
    Ok(String::new())
}

pub fn wait_if_told_to() -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    let waits = |machine: &mut Machine| {
        Ok(machine.build == BuildBehaviour::WaitsForCluster && machine.clusters.is_empty())
    };
    let lock = File::create(folder()?.join(machine::BUILD_LOCK))?;
    lock.lock()?;
    while with_machine(waits)? {
        ensure!(Instant::now() < deadline, "no cluster was started beside the build");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
