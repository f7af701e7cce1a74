//! `cargo xtask undeploy`: reverses `deploy`.

use anyhow::{Result, bail};
use clap::Args;
use valkey_operator_resources::install;

use crate::kubectl::Kubectl;
use crate::process::Run;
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
        Some(context) => remove_operator(&Existing::find(context)?.kubectl),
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
        provider.cluster(purpose)?.remove()?;
        println!("Removed the {provider} cluster {}", purpose.cluster_name());
        if purpose == Purpose::Development && Provider::in_use(purpose)?.is_empty() {
            files::remove(&paths::kubectl_wrapper())?;
        }
    }
    Ok(())
}

fn remove_operator(kubectl: &Kubectl) -> Result<()> {
    let in_use = custom_resources(kubectl)?;
    if in_use.is_empty() {
        return kubectl.delete(&operator::objects()?);
    }
    // Deleting a CRD deletes its resources, and deleting the namespace deletes any that are in it.
    let mut harmless = install::objects();
    harmless.retain(|object| object["kind"] != "Namespace");
    kubectl.delete(&harmless)?;
    bail!(
        "the operator is removed, but the CRDs and the namespace {} stay, because removing them \
         would delete {}. Delete those first if you mean to, then run this again",
        install::NAMESPACE,
        in_use.join(", ")
    )
}

fn custom_resources(kubectl: &Kubectl) -> Result<Vec<String>> {
    const ONE_A_LINE: &str = r#"--output=jsonpath={range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name}{"\n"}{end}"#;
    let mut found = Vec::new();
    for crd in operator::crd_names() {
        if !kubectl.command(&["get", "crd", &crd, "--ignore-not-found"]).read()?.is_empty() {
            let list = kubectl.command(&["get", &crd, "--all-namespaces", ONE_A_LINE]).read()?;
            found.extend(list.lines().map(str::to_owned));
        }
    }
    Ok(found)
}
