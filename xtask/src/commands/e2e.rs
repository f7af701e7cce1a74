//! `cargo xtask e2e` and `cargo xtask bench`: sets up a cluster and hands it to the suites.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use valkey_operator_e2e::Target;

use crate::image::{self, Archive};
use crate::kubectl::Kubectl;
use crate::provider::{Cluster, Provider, Purpose};
use crate::{files, operator, paths};

const PURPOSE: Purpose = Purpose::EndToEnd;

#[derive(Args, Default)]
pub struct Options {
    /// Run only what has this in its name
    filter: Option<String>,
    /// What makes the cluster [default: the first that this machine can run]
    #[arg(long)]
    provider: Option<Provider>,
    /// Leave the cluster running after a success too, so that the next run starts sooner
    #[arg(long)]
    keep: bool,
}

pub fn run(options: &Options, suites: fn(Target, Option<&str>) -> Result<()>) -> Result<()> {
    let _lock = PURPOSE.lock()?;
    let cluster = Provider::choose(options.provider, PURPOSE)?.cluster(PURPOSE)?;
    let (operator, tools) = image::build_operator_and_test_tools()?;
    let artifacts = paths::output("e2e");
    files::remove(&artifacts)?;

    let outcome = prepare(&cluster, &operator, &tools)
        .and_then(|target| suites(target, options.filter.as_deref()));
    if outcome.is_ok() && !options.keep {
        return cluster.remove();
    }
    if outcome.is_err() {
        if let Err(error) = cluster.export_logs(&artifacts.join("cluster-logs")) {
            eprintln!("The cluster's own logs could not be saved: {error:#}");
        }
        println!("Logs and object dumps are in {}", artifacts.display());
    }
    println!(
        "The cluster is kept. Reach it with {}, and remove it with `cargo xtask undeploy --e2e`.",
        artifacts.join("kubectl").display()
    );
    outcome
}

fn prepare(cluster: &Arc<dyn Cluster>, operator: &Archive, tools: &[PathBuf]) -> Result<Target> {
    let artifacts = paths::output("e2e");
    let install = artifacts.join("install.yaml");
    let kubectl = cluster.kubectl()?;
    kubectl.write_wrapper(&artifacts.join("kubectl"))?;

    cluster.start()?;
    cluster.load_image(&operator.path)?;
    tools.iter().try_for_each(|image| cluster.load_image(image))?;
    operator::install(&kubectl, operator, &install)?;

    let Kubectl { program, kubeconfig, context } = kubectl;
    Ok(Target {
        kubectl: program,
        kubeconfig,
        context,
        domain: PURPOSE.dns_domain().into(),
        install,
        artifacts,
        provider: cluster.clone(),
    })
}
