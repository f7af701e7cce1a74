use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use valkey_operator_sim::{Outcome, Scenario, sweep};

/// Runs seeded fault schedules, and lists every one that fails. For a single seed or scenario, it tells the story.
#[derive(Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Options {
    /// How many schedules to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run this scenario file instead
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    scenario: Option<PathBuf>,
    /// Print the smallest scenario that fails as the first seed or the scenario does
    #[arg(long, conflicts_with = "seeds")]
    shrink: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let scenario = match &options.scenario {
        Some(path) => Scenario::read(path)?,
        None if options.seeds == 1 || options.shrink => Scenario::random(options.from),
        None => return Ok(run_many(options.from, options.seeds)),
    };
    let outcome = scenario.run();
    if options.shrink {
        let trouble = |outcome: Outcome| match outcome.violation {
            Some(violation) => (Some(violation), None),
            None => (None, outcome.known_limits.first().copied()),
        };
        let found = trouble(outcome);
        ensure!(found != (None, None), "it neither fails nor runs into a known limit");
        let smallest = scenario.shrink(|smaller| trouble(smaller.run()) == found);
        print!("{}", Scenario { known_limit: found.1, ..smallest });
        return Ok(ExitCode::SUCCESS);
    }
    println!("{outcome}");
    if let Some(limit) = scenario.known_limit {
        ensure!(
            outcome.known_limits.contains(&limit),
            "it does not run into its known limit {limit:?}"
        );
    }

    Ok(if outcome.violation.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn run_many(first: u64, count: u64) -> ExitCode {
    let seeds = first..first.saturating_add(count);
    let (mut failures, mut limits) = (0, BTreeMap::new());
    let report = |(seed, outcome): (u64, Option<Outcome>)| {
        for limit in outcome.iter().flat_map(|outcome| &outcome.known_limits) {
            limits.entry(*limit).or_insert((0, seed)).0 += 1;
        }
        let failure = match outcome {
            Some(outcome) => outcome.violation.map(|violation| format!("{violation:?}")),
            None => Some("a panic".to_owned()),
        };
        if let Some(failure) = failure {
            failures += 1;
            println!(
                "Seed {seed} fails with {failure}. See its story with: cargo xtask sim --seeds 1 --from {seed}"
            );
        }
    };
    sweep(seeds.clone(), |scenario| (scenario.seed, catch_unwind(|| scenario.run()).ok()), report);
    for (limit, (count, seed)) in limits {
        println!("{count} ran into the known limit {limit:?}, such as seed {seed}.");
    }
    println!("{failures} of the seeds {seeds:?} fail.");
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
