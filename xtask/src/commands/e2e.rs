//! `cargo xtask e2e`: sets up a cluster and hands it to the suites.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use valkey_operator_e2e::Target;

use crate::image::{self, Archive};
use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::provider::{Cluster, Provider, Purpose};
use crate::tools::{self, conda};
use crate::{cargo, files, operator, paths};

const PURPOSE: Purpose = Purpose::EndToEnd;

#[derive(Args, Default)]
pub struct Options {
    /// Run only what has this in its name
    pub filter: Option<String>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Args, Default)]
pub struct Setup {
    /// What makes the cluster [default: the first that this machine can run]
    #[arg(long)]
    provider: Option<Provider>,
    /// Leave the cluster running after a success too, so that the next run starts sooner
    #[arg(long)]
    keep: bool,
}

pub fn run(options: &Options, suites: fn(Target, Option<&str>) -> Result<()>) -> Result<()> {
    on_cluster(&options.setup, |target| suites(target, options.filter.as_deref()))
}

pub fn on_cluster(options: &Setup, work: impl FnOnce(Target) -> Result<()>) -> Result<()> {
    let _lock = PURPOSE.lock()?;
    let cluster = Provider::choose(options.provider, PURPOSE)?.cluster(PURPOSE)?;
    let (operator, tools) = image::build_operator_and_test_tools()?;
    let artifacts = paths::output("e2e");
    files::remove(&artifacts)?;

    let outcome = prepare(&cluster, &operator, &tools).and_then(work);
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
    operator::install(&kubectl, operator, None, &install)?;

    let Kubectl { program, kubeconfig, context } = kubectl;
    Ok(Target {
        kubectl: program,
        kubeconfig,
        context,
        domain: PURPOSE.dns_domain().into(),
        install,
        artifacts,
        provider: cluster.clone(),
        workspace: paths::workspace(),
        plugin: plugin()?,
        helm: tools::helm()?,
        lua: conda::program("lua", "lua=5.4")?,
    })
}

fn plugin() -> Result<PathBuf> {
    // With the whole workspace's features, so that it shares what the tests have built.
    cargo::command().args(["build", "--quiet", "--workspace", "--bin", "kubectl-valkey"]).run()?;
    Ok(cargo::target_folder()?.join("debug/kubectl-valkey"))
}
