//! `cargo xtask sim`: the simulator is a program of its own, so that other tasks need not build it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cargo;
use crate::process::Run;
use crate::safety_rules::Switchable;

#[derive(Args)]
pub struct Options {
    /// How many schedules to run [default: 1000]
    #[arg(long)]
    seeds: Option<u64>,
    /// The first seed [default: 0]
    #[arg(long)]
    from: Option<u64>,
    /// Run this scenario file instead
    #[arg(long)]
    scenario: Option<PathBuf>,
    /// Print the smallest scenario that fails as the first seed or the scenario does
    #[arg(long)]
    shrink: bool,
    /// Take this rule of crates/sim/safety-rules.txt out of the code first
    #[arg(long, value_name = "RULE")]
    without: Option<String>,
    /// Instead, check that taking out any of those rules fails its test
    #[arg(long, exclusive = true)]
    check_rules: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.check_rules {
        return Switchable::write()?.check();
    }
    let mut cargo = match &options.without {
        Some(rule) => Switchable::write()?.cargo_without(rule)?,
        None => cargo::command(),
    };
    cargo.args(["run", "--quiet", "--profile", "sweep", "--package", "valkey-operator-sim", "--"]);
    cargo.args(options.seeds.map(|count| format!("--seeds={count}")));
    cargo.args(options.from.map(|seed| format!("--from={seed}")));
    if let Some(path) = &options.scenario {
        cargo.arg("--scenario").arg(std::path::absolute(path)?);
    }
    cargo.args(options.shrink.then_some("--shrink")).run()
}
