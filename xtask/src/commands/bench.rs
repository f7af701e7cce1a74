//! `cargo xtask bench`: the planners by themselves, and then everything that needs a cluster.

use anyhow::Result;

use super::e2e;
use crate::cargo;
use crate::process::Run;

const PLANNING: &str = "planning";

pub fn run(options: &e2e::Options) -> Result<()> {
    let filter = options.filter.as_deref();
    if filter.is_none_or(|filter| filter.split(',').any(|part| part == PLANNING)) {
        cargo::command()
            .args([
                "bench",
                "--quiet",
                "--profile",
                "sweep",
                "--bench",
                "planning",
                "--bench",
                "pass",
            ])
            .args(["--package", "valkey-topology", "--package", "valkey-operator-sim"])
            .run()?;
    }
    match filter {
        Some(PLANNING) => Ok(()),
        _ => e2e::run(options, valkey_operator_e2e::bench),
    }
}
