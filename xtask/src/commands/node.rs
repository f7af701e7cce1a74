//! `xtask node`: how the end-to-end suites do to a node what the Kubernetes API cannot.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::provider::{Provider, Purpose};

#[derive(Args)]
pub struct Options {
    provider: Provider,
    node: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Exec {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    PowerOff,
    PowerOn,
}

pub fn run(Options { provider, node, action }: &Options) -> Result<()> {
    let cluster = provider.cluster(Purpose::EndToEnd)?;
    match action {
        Action::Exec { command } => cluster.node_exec(node, command).map(|text| print!("{text}")),
        Action::PowerOff => cluster.power_off(node),
        Action::PowerOn => cluster.power_on(node),
    }
}
