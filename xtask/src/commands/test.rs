//! `cargo xtask test`: every check and test.

use crate::safety_rules::Switchable;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::e2e::{self, ClusterOptions};
use crate::cargo::{self, Profile};
use crate::preflight::Preflight;
use crate::process::Run;
use crate::tools::clients::{KIND, MINIKUBE};
use crate::tools::{self, azurite, conda, valkey};
use crate::{files, image, paths, progress};

/// The oldest first.
const REDIS_VERSIONS: [&str; 3] = ["7.2", "7.4.7", "8.8.0"];
const MINIO: &str = "minio-server=2025.01.20";

#[derive(Args)]
pub struct Options {
    /// Leave out the end-to-end cases, which need a Kubernetes cluster
    #[arg(long)]
    no_e2e: bool,
    /// Run every end-to-end case, and check that a test fails without each safety rule
    #[arg(long, conflicts_with = "no_e2e")]
    full: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// The cheapest checks come first, so that most failures show within minutes.
pub fn run(options: &Options) -> Result<()> {
    let mut preflight = Preflight::default();
    preflight.check(conda::micromamba());
    preflight.check(tools::check_promtool());
    let suites = match options.no_e2e {
        true => preflight.finish().map(|()| None),
        false => options.cluster.check(preflight).map(Some),
    }?;

    step("Formatting", formatting)?;
    step("Links", links)?;
    step("One TLS library", one_tls_library)?;
    let test_tools = thread::scope(|scope| {
        let installing = scope.spawn(install_test_tools);
        step("Clippy", clippy)?;
        installing.join().unwrap_or_else(|it| panic::resume_unwind(it))
    })?;
    step("Workflows and scripts", workflows_and_scripts)?;
    step("Python", python)?;
    step("Tests that need no other program", || workspace_tests(&[], &[]))?;
    step("Tests with real servers and tools", || workspace_tests(&["--ignored"], &test_tools))?;
    if options.full {
        step("Safety rules", || Switchable::write()?.check())?;
    }
    if let Some(suites) = &suites {
        let cases = e2e::cases(None, options.full);
        step("End-to-end cases", || suites.run(cases, Profile::Development))?;
    }
    progress::report("test", "Passed");
    if suites.is_none() {
        println!("The end-to-end cases were NOT run (--no-e2e).");
    }
    if let Some(version) = valkey::unavailable() {
        println!("The server tests were NOT run with Valkey {version}, which needs Debian 12.");
    }
    Ok(())
}

fn step(title: &str, check: impl FnOnce() -> Result<()>) -> Result<()> {
    progress::report("test", format!("== {title}"));
    check().with_context(|| format!("the step \"{title}\" failed"))
}

fn clippy() -> Result<()> {
    cargo::compile("clippy").args(["--workspace", "--all-targets", "--", "-D", "warnings"]).run()
}

fn formatting() -> Result<()> {
    cargo::command().args(["fmt", "--all", "--check"]).run().context("run `cargo fmt --all`")
}

/// Only links within the repository are followed, so the result does not depend on the network.
fn links() -> Result<()> {
    Command::new(conda::program("lychee", "lychee=0.23.0")?)
        .current_dir(paths::workspace())
        .args(["--offline", "--include-fragments", "--no-progress"])
        .args(["*.md", "docs/**/*.md", "crates/*/*.md"])
        .run()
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
    actionlint.current_dir(&workspace).arg("-shellcheck").arg(shellcheck);
    for workflow in fs::read_dir(workspace.join(".github/workflows"))? {
        actionlint.arg(workflow?.path());
    }
    actionlint.run()
}

fn python() -> Result<()> {
    let (prefix, valkey_py) = image::python::install()?;
    let packages = env::join_paths([valkey_py, image::clients::python::install()?])?;
    let sources = [image::python::script(), image::clients::python::sources()];
    let ruff = |command: &[&str]| {
        Command::new(prefix.join("bin/ruff"))
            .args(command)
            .args(["--no-cache", "--line-length=120"])
            .args(&sources)
            .run()
    };
    ruff(&["check"])?;
    ruff(&["format", "--check"])?;
    Command::new(prefix.join("bin/mypy"))
        .env("PYTHONPATH", packages)
        .args(["--strict", "--allow-untyped-calls", "--cache-dir=/dev/null"])
        .args(&sources)
        .run()
}

/// Returns the environment in which the tests find them.
fn install_test_tools() -> Result<Vec<(&'static str, OsString)>> {
    let servers = valkey::install_all()?.into_iter().map(|valkey| valkey.server);
    Ok(vec![
        ("VALKEY_SERVERS", env::join_paths(servers)?),
        ("REDIS_SERVERS", env::join_paths(redis_servers()?)?),
        ("MINIO", conda::program("minio", MINIO)?.into()),
        ("NODE", azurite::node()?.into()),
        ("AZURITE", azurite::install()?.into()),
        ("HELM", tools::helm()?.into()),
        ("KUSTOMIZE", conda::program("kustomize", "kustomize=5.8.1")?.into()),
        ("PROMTOOL", tools::promtool()?.into()),
        ("KIND", KIND.install_pinned()?.into()),
        ("MINIKUBE", MINIKUBE.install_pinned()?.into()),
    ])
}

fn redis_servers() -> Result<Vec<PathBuf>> {
    let install = |version| {
        let package = format!("redis-server={version}");
        Ok(conda::environment(&format!("redis-{version}"), &[&package])?.join("bin/redis-server"))
    };
    REDIS_VERSIONS.into_iter().map(install).collect()
}

/// Tests that need other programs are marked `#[ignore]`, so that a bare `cargo test` works anywhere.
fn workspace_tests(arguments: &[&str], environment: &[(&str, OsString)]) -> Result<()> {
    cargo::compile("test")
        .envs(environment.iter().cloned())
        .args(["--workspace", "--"])
        .args(arguments)
        .run()
}
