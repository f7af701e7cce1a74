//! `cargo xtask crds`: the generator is a program of its own, because it needs the API's types.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, Profile, Program};
use crate::paths;
use crate::process::Run;

pub const GENERATOR: Program =
    Program { package: "valkey-operator-manifests", name: "valkey-operator-manifests" };

pub fn run(only_checks: bool) -> Result<()> {
    cargo::start_build(&[GENERATOR], Profile::Development)?.wait()?;
    run_built(only_checks)
}

pub fn run_built(only_checks: bool) -> Result<()> {
    Command::new(cargo::output_folder(Profile::Development)?.join(GENERATOR.name))
        .current_dir(paths::workspace())
        .args(only_checks.then_some("--check"))
        .run()
}
