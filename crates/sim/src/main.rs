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
    /// Print every story, also of the seeds that pass
    #[arg(long)]
    stories: bool,
}

fn main() -> ExitCode {
    let Options { seeds, from, stories } = Options::parse();
    let seeds = from..from.saturating_add(seeds);
    if stories {
        seeds.clone().for_each(|seed| println!("{}", Setup::default().run(seed)));
    }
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
