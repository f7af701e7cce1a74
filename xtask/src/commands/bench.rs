//! `cargo xtask bench`: the planners by themselves, the operator with modelled pods, and then everything that needs a cluster.

use std::process::Command;

use anyhow::Result;
use clap::Args;
use valkey_operator_e2e_contract::Work;

use super::e2e::ClusterOptions;
use crate::cargo::{self, Profile, Program};
use crate::image::OPERATOR_PROGRAMS;
use crate::preflight::Preflight;
use crate::process::Run;
use crate::provider::local;

const PLANNING: &str = "planning";
const SCALE: &str = "scale";
const OPERATOR: Program = Program { package: "valkey-operator", name: "valkey-operator" };
const MODEL: Program = Program { package: "valkey-operator-scale", name: "valkey-operator-scale" };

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
        Vec::from_iter(parts.iter().copied().filter(|part| ![PLANNING, SCALE].contains(part)))
            .join(",")
    });
    let needs_cluster = others.as_ref().is_none_or(|others| !others.is_empty());
    let suites = needs_cluster.then(|| cluster.check(Preflight::default())).transpose()?;
    let is_chosen = |part| parts.as_ref().is_none_or(|parts| parts.contains(&part));
    if is_chosen(PLANNING) {
        cargo::command()
            .args(["bench", "--quiet", "--profile", "sweep"])
            .args(["--bench", "planning", "--bench", "pass"])
            .args(["--package", "valkey-topology", "--package", "valkey-operator-sim"])
            .run()?;
    }
    if is_chosen(SCALE) {
        run_scale()?;
    }
    suites.map_or(Ok(()), |it| it.run(Work::Benchmarks { filter: others }, Profile::Release))
}

fn run_scale() -> Result<()> {
    let search_path = local::search_path()?;
    // One by one, or the operator would get the other's features.
    cargo::start_build(OPERATOR_PROGRAMS, Profile::Release)?.wait()?;
    cargo::start_build(&[MODEL], Profile::Release)?.wait()?;
    let folder = cargo::output_folder(Profile::Release)?;
    Command::new(folder.join(MODEL.name))
        .arg(folder.join(OPERATOR.name))
        .env("PATH", search_path)
        .run()
}
