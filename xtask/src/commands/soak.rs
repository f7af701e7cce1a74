//! `cargo xtask soak`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::e2e;

#[derive(Args)]
pub struct Options {
    /// How long to go on
    #[arg(long, default_value_t = 10)]
    minutes: u32,
    /// Chooses the changes and faults
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    cluster: e2e::Setup,
}

pub fn run(options: &Options) -> Result<()> {
    e2e::on_cluster(&options.cluster, |target| {
        valkey_operator_e2e::soak(target, Duration::from_secs(60) * options.minutes, options.seed)
    })
}
