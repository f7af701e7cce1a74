//! `cargo xtask undeploy`: reverses `deploy`.

use anyhow::{Context, Result};
use clap::Args;

use crate::provider::existing::Existing;
use crate::provider::{Provider, Purpose};
use crate::{files, operator, paths};

#[derive(Args)]
pub struct Options {
    /// Remove only this provider's cluster
    #[arg(long)]
    provider: Option<Provider>,
    /// Remove the cluster that `e2e` or `bench` left running instead
    #[arg(long)]
    e2e: bool,
    /// Remove the operator from this context of your kubeconfig, and keep the cluster
    #[arg(long, conflicts_with_all = ["provider", "e2e"])]
    context: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    match &options.context {
        Some(context) => operator::remove(&Existing::find(context)?.kubectl),
        None if options.e2e => remove_clusters(Purpose::EndToEnd, options.provider),
        None => remove_clusters(Purpose::Development, options.provider),
    }
}

fn remove_clusters(purpose: Purpose, only: Option<Provider>) -> Result<()> {
    let _lock = purpose.lock()?;
    let mut providers = Provider::in_use(purpose)?;
    providers.retain(|provider| only.is_none_or(|only| only == *provider));
    if providers.is_empty() {
        println!("There is no cluster to remove. For one of your own, name it with --context.");
    }
    for provider in providers {
        let folder = provider.folder(purpose)?;
        provider.cluster(purpose).and_then(|cluster| cluster.remove()).with_context(|| {
            format!(
                "cannot remove the {provider} cluster; if it is gone already, delete {}",
                folder.display()
            )
        })?;
        println!("Removed the {provider} cluster {}", purpose.cluster_name());
        if purpose == Purpose::Development && Provider::in_use(purpose)?.is_empty() {
            files::remove(&paths::kubectl_wrapper())?;
        }
    }
    Ok(())
}
