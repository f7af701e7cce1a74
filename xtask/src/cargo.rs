//! Calls cargo from inside `cargo run`.
//!
//! Images, tests and the programs that the tasks run all share one build of the dependencies. That
//! takes the same target, flags and features each time, so they are all set here.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::Run;
use crate::progress::{self, Job};
use crate::{host, paths};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Development,
    Release,
}

impl Profile {
    pub fn from_release_flag(is_set: bool) -> Self {
        if is_set { Self::Release } else { Self::Development }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Development => "dev",
            Self::Release => "release",
        }
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Development => "debug",
            Self::Release => "release",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Program {
    pub package: &'static str,
    pub name: &'static str,
}

pub fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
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

/// A subcommand that compiles for this machine, and links statically where the machine can.
pub fn compile(subcommand: &str) -> Command {
    let mut cargo = command();
    cargo.arg(subcommand);
    if let Some(target) = static_target() {
        // Naming the target keeps the flag away from procedural macros, which cannot be static.
        let flags = format!("target.{target}.rustflags=['-Ctarget-feature=+crt-static']");
        cargo.args(["--target", target, "--config", &flags]);
        // Either would replace the configured flags.
        cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    }
    cargo
}

fn static_target() -> Option<&'static str> {
    Some(host::check_static_linking().and_then(|()| host::architecture()).ok()?.rust_target())
}

/// The arguments of `cargo build` that choose the programs.
pub fn selection(programs: &[Program], profile: Profile) -> Vec<&'static str> {
    let packages = match profile {
        // The features of the whole workspace, which the tests are built with.
        Profile::Development => vec!["--workspace"],
        // No features but the programs' own, which keeps them small.
        Profile::Release => programs.iter().flat_map(|it| ["--package", it.package]).collect(),
    };
    packages.into_iter().chain(programs.iter().flat_map(|it| ["--bin", it.name])).collect()
}

/// Starts to build programs for this machine, into [`output_folder`].
pub fn start_build(programs: &[Program], profile: Profile) -> Result<Job> {
    let mut build = compile("build");
    build.args(["--color=never", "--profile", profile.name()]).args(selection(programs, profile));
    build.env("CARGO_TERM_PROGRESS_WHEN", "always").env("CARGO_TERM_PROGRESS_WIDTH", "120");
    let mut reported = Instant::now();
    Job::start_with(build, move |line| match Line::parse(line) {
        Line::Count(count) if reported.elapsed() >= REPORT_INTERVAL => {
            progress::report("build", count);
            reported = Instant::now();
        }
        Line::Count(_) | Line::Routine => {}
        Line::Message(text) => eprintln!("{text}"),
    })
}

/// What cargo prints while it builds.
#[derive(Debug, PartialEq)]
enum Line<'a> {
    /// The progress bar's text: how many units are built, and which are being built.
    Count(&'a str),
    Routine,
    /// The compiler's errors, among others.
    Message(&'a str),
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        // It erases the progress bar.
        let line = line.trim_start_matches("\x1b[K").trim_end();
        match line.split_whitespace().next() {
            Some("Building") => line.split_once("] ").map_or(Self::Routine, |it| Self::Count(it.1)),
            None | Some("Compiling" | "Downloading" | "Downloaded" | "Fetch" | "Finished") => {
                Self::Routine
            }
            Some(_) => Self::Message(line),
        }
    }
}

pub fn output_folder(profile: Profile) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        /// After `CARGO_TARGET_DIR` and cargo's configuration files.
        target_directory: PathBuf,
    }
    let json = command().args(["metadata", "--format-version=1", "--no-deps"]).read()?;
    let mut folder = serde_json::from_str::<Metadata>(&json)?.target_directory;
    folder.extend(static_target());
    Ok(folder.join(profile.folder()))
}

/// The variables with which a copy of the workspace shares the builds of its dependencies, and no others.
pub fn for_a_copy() -> Result<[(&'static str, PathBuf); 2]> {
    let output = output_folder(Profile::Development)?;
    let target = output.ancestors().nth(2).context("no target folder")?;
    // Cargo would take the copy's crates for the workspace's own. It keeps those of each wrapper apart.
    Ok([("CARGO_TARGET_DIR", target.to_owned()), ("RUSTC_WORKSPACE_WRAPPER", "env".into())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_shows_its_count_and_its_errors() {
        let bar = "    Building [===>      ] 41/310: ring(build), syn      ";
        assert_eq!(Line::parse(bar), Line::Count("41/310: ring(build), syn"));
        assert_eq!(Line::parse("\x1b[K   Compiling syn v2.0.1"), Line::Routine);
        assert_eq!(
            Line::parse("\x1b[Kerror[E0425]: no `x`"),
            Line::Message("error[E0425]: no `x`")
        );
        assert_eq!(Line::parse("  --> src/lib.rs:1:2"), Line::Message("  --> src/lib.rs:1:2"));
    }
}
