//! End-to-end suites and benchmarks. `cargo xtask` sets up a cluster, and runs this with a file that describes it.

mod benchmarks;
mod harness;
mod load;
mod runner;
mod soak;
mod suites;
mod tiers;

use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use valkey_operator_e2e_contract::{Run, Target, VALKEY_IMAGES, Work};

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let file = env::args_os().nth(1).context("run this through `cargo xtask e2e`")?;
    let Run { work, target } = serde_json::from_slice(&fs::read(file)?)?;
    match work {
        Work::ShortTier => {
            let (short, others) = tiers::split(suites::all());
            println!(
                "The short tier has {} cases. --full runs {} more.",
                short.len(),
                others.len()
            );
            runner::run(target, short)
        }
        Work::Cases { filter } => runner::run(target, runner::choose(suites::all(), filter)?),
        Work::Benchmarks { filter } => {
            runner::run(target, runner::choose(benchmarks::all(), filter)?)
        }
        Work::Soak { minutes, seed } => {
            let (site, duration) =
                (harness::Site::connect(target)?, Duration::from_secs(60) * minutes);
            ensure!(
                runner::passes(&site, "soak", true, |world| soak::run(world, duration, seed)),
                "seed {seed} has failed"
            );
            Ok(())
        }
    }
}
