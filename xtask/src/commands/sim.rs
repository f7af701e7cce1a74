//! `cargo xtask sim`: the simulator is a program of its own, so that other tasks need not build it.

use anyhow::Result;
use clap::Args;

use crate::cargo;
use crate::process::Run;

#[derive(Args)]
pub struct Options {
    /// How many schedules to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
}

pub fn run(Options { seeds, from }: &Options) -> Result<()> {
    let arguments = [format!("--seeds={seeds}"), format!("--from={from}")];
    cargo::command()
        .args(["run", "--quiet", "--profile", "sweep", "--package", "valkey-operator-sim", "--"])
        .args(arguments)
        .run()
}
