//! `cargo xtask soak`.

use anyhow::Result;
use clap::Args;
use valkey_operator_e2e_contract::Work;

use super::e2e::ClusterOptions;
use crate::cargo::Profile;
use crate::preflight::Preflight;

#[derive(Args)]
pub struct Options {
    /// How long to go on
    #[arg(long, default_value_t = 10)]
    minutes: u32,
    /// Chooses the changes and faults
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub fn run(Options { minutes, seed, cluster }: &Options) -> Result<()> {
    let work = Work::Soak { minutes: *minutes, seed: *seed };
    cluster.check(Preflight::default())?.run(work, Profile::Development)
}
