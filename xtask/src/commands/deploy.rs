//! `cargo xtask deploy`: from nothing to a running operator.

use anyhow::Result;
use clap::Args;

use crate::image::{self, Archive};
use crate::kubectl::Kubectl;
use crate::provider::existing::Existing;
use crate::provider::{Provider, Purpose};
use crate::{operator, paths, registry};

#[derive(Args)]
pub struct Destination {
    /// What makes the cluster [default: the first that this machine can run]
    #[arg(long, conflicts_with = "context")]
    provider: Option<Provider>,
    /// Use this context of your kubeconfig, and create no cluster
    #[arg(long)]
    context: Option<String>,
    /// Push the image here, such as registry.example.com/platform, and install it from there
    #[arg(long, requires = "context")]
    registry: Option<String>,
}

pub fn run(destination: &Destination) -> Result<Kubectl> {
    let (kubectl, image) = match &destination.context {
        Some(context) => prepare_existing_cluster(context, destination.registry.is_none())?,
        None => prepare_own_cluster(destination.provider)?,
    };
    // Before the install, so that it is there to look into a failed one.
    let wrapper = paths::kubectl_wrapper();
    kubectl.write_wrapper(&wrapper)?;
    let pushed = destination
        .registry
        .as_ref()
        .map(|registry| registry::push(&image.path, registry))
        .transpose()?;
    operator::install(&kubectl, &image, pushed.as_deref(), &paths::output("deploy/install.yaml"))?;

    println!("\nThe operator is running. To use the cluster, either of these will do:");
    println!("  cargo xtask kubectl get pods --all-namespaces");
    println!("  {} get pods --all-namespaces", wrapper.display());
    println!(
        "Other tools need the context {} of {}",
        kubectl.context,
        kubectl.kubeconfig.display()
    );
    Ok(kubectl)
}

fn prepare_existing_cluster(context: &str, loads_image: bool) -> Result<(Kubectl, Archive)> {
    let cluster = Existing::find(context)?;
    let image = image::build_operator()?;
    if loads_image {
        cluster.load_image(&image.path)?;
    }
    Ok((cluster.kubectl, image))
}

fn prepare_own_cluster(provider: Option<Provider>) -> Result<(Kubectl, Archive)> {
    let purpose = Purpose::Development;
    let _lock = purpose.lock()?;
    let cluster = Provider::choose(provider, purpose)?.cluster(purpose)?;
    let image = image::build_operator()?;
    cluster.start()?;
    cluster.load_image(&image.path)?;
    Ok((cluster.kubectl()?, image))
}
