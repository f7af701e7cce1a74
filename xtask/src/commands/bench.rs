//! `cargo xtask bench`: the planners by themselves, and then everything that needs a cluster.

use anyhow::Result;
use clap::Args;
use valkey_operator_e2e_contract::Work;

use super::e2e::ClusterOptions;
use crate::cargo::{self, Profile};
use crate::preflight::Preflight;
use crate::process::Run;

const PLANNING: &str = "planning";

#[derive(Args)]
pub struct Options {
    /// Run only what has this in its name, or any of its parts between commas
    filter: Option<String>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub fn run(Options { filter, cluster }: Options) -> Result<()> {
    let parts = filter.as_deref().map(|filter| Vec::from_iter(filter.split(',')));
    let others = parts.as_ref().map(|parts| {
        Vec::from_iter(parts.iter().copied().filter(|part| *part != PLANNING)).join(",")
    });
    let needs_cluster = others.as_ref().is_none_or(|others| !others.is_empty());
    let suites = needs_cluster.then(|| cluster.check(Preflight::default())).transpose()?;
    if parts.is_none_or(|parts| parts.contains(&PLANNING)) {
        cargo::command()
            .args(["bench", "--quiet", "--profile", "sweep"])
            .args(["--bench", "planning", "--bench", "pass"])
            .args(["--package", "valkey-topology", "--package", "valkey-operator-sim"])
            .run()?;
    }
    suites.map_or(Ok(()), |it| it.run(Work::Benchmarks { filter: others }, Profile::Release))
}
