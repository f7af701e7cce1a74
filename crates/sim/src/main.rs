use std::process::ExitCode;

use clap::Parser;
use valkey_operator_sim::{Setup, first_failure};

/// Runs seeded fault schedules, and prints the story of the first that fails.
#[derive(Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Options {
    /// How many schedules to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
}

fn main() -> ExitCode {
    let Options { seeds, from } = Options::parse();
    let seeds = from..from.saturating_add(seeds);
    match first_failure(seeds.clone(), &Setup::default()) {
        Some(outcome) => {
            println!("{outcome}");
            ExitCode::FAILURE
        }
        None => {
            println!("Seeds {seeds:?} hold every invariant.");
            ExitCode::SUCCESS
        }
    }
}
