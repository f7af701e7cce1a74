//! `cargo xtask test`: every check and test.

use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Args;
use valkey_operator_e2e::Target;

use super::{crds, deploy_files, e2e};
use crate::process::Run;
use crate::tools::{conda, valkey};
use crate::{cargo, files, image, paths};

const CLIPPY: &[&str] = &["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"];

#[derive(Args)]
pub struct Options {
    /// Leave out the end-to-end suites, which need a Kubernetes cluster
    #[arg(long)]
    no_e2e: bool,
}

pub fn run(options: &Options) -> Result<()> {
    step("Formatting", formatting)?;
    step("Generated manifests", crds::check)?;
    step("Chart, kustomize base and alert rules", deploy_files::check)?;
    step("One TLS library", one_tls_library)?;
    step("Workflows and scripts", workflows_and_scripts)?;
    step("Python", python)?;
    if !options.no_e2e {
        step("End-to-end suites", || e2e::run(&e2e::Options::default(), suites_while_compiling))?;
    }
    step("Clippy", || cargo::command().args(CLIPPY).run())?;
    step("Unit and server tests", workspace_tests)?;
    match options.no_e2e {
        true => println!("\nPassed, but the end-to-end suites were NOT run (--no-e2e)."),
        false => println!("\nEverything passed."),
    }
    Ok(())
}

/// The cases that run alone mostly wait, so the later steps are compiled in the time that they leave.
fn suites_while_compiling(target: Target, filter: Option<&str>) -> Result<()> {
    let compile = |arguments: &[&str]| {
        let _its_own_step_reports_any_error = cargo::idle_command().args(arguments).output();
    };
    thread::scope(|scope| {
        valkey_operator_e2e::test_with_notice(target, filter, || {
            scope.spawn(|| [CLIPPY, &["test", "--workspace", "--no-run"]].map(compile));
        })
    })
}

fn step(title: &str, check: impl FnOnce() -> Result<()>) -> Result<()> {
    println!("\n== {title}");
    check().with_context(|| format!("the step \"{title}\" failed"))
}

fn formatting() -> Result<()> {
    cargo::command().args(["fmt", "--all", "--check"]).run().context("run `cargo fmt --all`")
}

/// With a second crypto provider, rustls cannot pick one and panics at the first connection.
/// OpenSSL would get in the way of the static build.
fn one_tls_library() -> Result<()> {
    let lock = files::read_text(&paths::workspace().join("Cargo.lock"))?;
    for package in ["aws-lc-rs", "aws-lc-sys", "openssl-sys"] {
        ensure!(
            !lock.contains(&format!("name = \"{package}\"")),
            "Cargo.lock has {package}, and this project uses rustls with ring alone. Find the \
             feature that brings it with `cargo tree --edges features --invert {package}`"
        );
    }
    Ok(())
}

fn workflows_and_scripts() -> Result<()> {
    let bin =
        conda::environment("linters", &["actionlint=1.7.12", "shellcheck=0.11.0"])?.join("bin");
    let (workspace, shellcheck) = (paths::workspace(), bin.join("shellcheck"));
    Command::new(&shellcheck).arg(workspace.join(".ci/run")).run()?;

    // Named one by one, because actionlint finds them itself only in a git clone.
    let mut actionlint = Command::new(bin.join("actionlint"));
    actionlint.arg("-shellcheck").arg(shellcheck);
    for workflow in fs::read_dir(workspace.join(".github/workflows"))? {
        actionlint.arg(workflow?.path());
    }
    actionlint.run()
}

fn python() -> Result<()> {
    let ((prefix, packages), script) = (image::python::install()?, image::python::script());
    let ruff = |command: &[&str]| {
        Command::new(prefix.join("bin/ruff"))
            .args(command)
            .args(["--no-cache", "--line-length=120"])
            .arg(&script)
            .run()
    };
    ruff(&["check"])?;
    ruff(&["format", "--check"])?;
    Command::new(prefix.join("bin/mypy"))
        .env("PYTHONPATH", packages)
        .args(["--strict", "--allow-untyped-calls", "--cache-dir=/dev/null"])
        .arg(&script)
        .run()
}

/// Tests that need real servers are marked `#[ignore]`, so that a bare `cargo test` works anywhere.
fn workspace_tests() -> Result<()> {
    let servers = valkey::install_all()?.into_iter().map(|valkey| valkey.server);
    cargo::command()
        .env("VALKEY_SERVERS", env::join_paths(servers)?)
        .args(["test", "--workspace", "--", "--include-ignored"])
        .run()
}
