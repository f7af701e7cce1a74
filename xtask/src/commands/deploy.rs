//! `cargo xtask deploy`: from nothing to a running operator.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use clap::{Args, value_parser};

use crate::architecture::Architecture;
use crate::cargo::Profile;
use crate::image::programs::Builder;
use crate::image::{self, OPERATOR_PROGRAMS};
use crate::kubectl::Kubectl;
use crate::nodes::{self, Node};
use crate::preflight::Preflight;
use crate::provider::existing::Existing;
use crate::provider::{Platform, Provider, Purpose};
use crate::setup::{self, Setup, Started};
use crate::tools::clients::CRANE;
use crate::{host, operator, paths, progress, registry};

/// `cargo xtask image` has a file of its own, so that this never passes for a release.
const ARCHIVE: &str = "deploy/valkey-operator.tar";

#[derive(Args)]
pub struct Options {
    /// What makes the cluster [default: the one that suits this machine]
    #[arg(long, conflicts_with = "context")]
    provider: Option<Provider>,
    /// How many nodes run pods, each in a zone of its own [default: 1]
    #[arg(long, conflicts_with = "context", value_parser = value_parser!(u8).range(1..=9))]
    nodes: Option<u8>,
    #[command(flatten)]
    platform: Platform,
    /// Use this context of your kubeconfig, and create no cluster
    #[arg(long, conflicts_with_all = ["node_image", "ipv6"])]
    context: Option<String>,
    /// Push a release build here, such as registry.example.com/platform, and install it from there
    #[arg(long, requires = "context")]
    registry: Option<String>,
    /// Optimise the operator as for a release, which takes several times as long to build
    #[arg(long)]
    release: bool,
}

impl Options {
    fn profile(&self) -> Profile {
        Profile::from_release_flag(self.release)
    }
}

pub fn run(options: &Options) -> Result<Kubectl> {
    let (kubectl, image) = match (&options.context, &options.registry) {
        (Some(context), Some(registry)) => push_for_existing_cluster(context, registry)?,
        (Some(context), None) => load_into_existing_cluster(context, options.profile())?,
        (None, _) => load_into_own_cluster(options)?,
    };
    operator::install(&kubectl, &image, &paths::output("deploy/install.yaml"))?;

    println!("\nThe operator is running. To use the cluster, either of these will do:");
    println!("  cargo xtask kubectl get pods --all-namespaces");
    println!("  {} get pods --all-namespaces", paths::kubectl_wrapper().display());
    println!(
        "Other tools need the context {} of {}",
        kubectl.context,
        kubectl.kubeconfig.display()
    );
    Ok(kubectl)
}

fn load_into_own_cluster(options: &Options) -> Result<(Kubectl, String)> {
    let purpose = Purpose::Development;
    let _lock = purpose.lock()?;
    if Provider::in_use(purpose)?.is_empty()
        && let Some(context) = Existing::current_kind_or_minikube_context()
    {
        let hint = format!("This makes a new cluster. To use yours, pass `--context {context}`.");
        progress::report("cluster", hint);
    }
    let shape = options.platform.with_nodes(options.nodes);
    let setup = Setup::check(Preflight::default(), options.provider, purpose, shape)?;
    let (Started { cluster, kubectl, nodes }, build) =
        setup.start(OPERATOR_PROGRAMS, options.profile())?;
    // Before all that can still fail, so that it is there to look into a failure.
    kubectl.write_wrapper(&paths::kubectl_wrapper())?;
    let archive = image::operator(&build.finish()?, ARCHIVE)?;
    setup::load_images(&kubectl, &nodes, &[&archive], |path| cluster.load_image(path))?;
    Ok((kubectl, archive.name))
}

fn load_into_existing_cluster(context: &str, profile: Profile) -> Result<(Kubectl, String)> {
    let mut preflight = Preflight::default();
    let cluster = preflight.check(Existing::find(context));
    let nodes = cluster.as_ref().and_then(|cluster| {
        preflight.check(cluster.check());
        preflight.check(list_nodes(cluster).and_then(|it| nodes::check_ready(&it).map(|()| it)))
    });
    // Without nodes to ask, this machine's own lets the checks of the build go on.
    let architecture =
        preflight.check(nodes.as_deref().map_or_else(host::architecture, setup::only_architecture));
    let builder = architecture.and_then(|it| Builder::choose(it, &mut preflight));
    let ((cluster, nodes), builder) = preflight.finish_with(cluster.zip(nodes).zip(builder))?;

    cluster.advise_on_storage(&nodes)?;
    let by_hand = format!(
        "Neither kind nor minikube made `{context}`, so the image cannot be loaded for you. Pass \
         --registry, or import {} on every node and run this again.",
        paths::output(ARCHIVE).display()
    );
    if !cluster.can_load_images() {
        progress::report("image", &by_hand);
    }
    cluster.kubectl.write_wrapper(&paths::kubectl_wrapper())?;
    let archive = image::operator(&builder.start(OPERATOR_PROGRAMS, profile)?.finish()?, ARCHIVE)?;
    let loaded =
        setup::load_images(&cluster.kubectl, &nodes, &[&archive], |path| cluster.load_image(path));
    if cluster.can_load_images() { loaded } else { loaded.context(by_hand) }?;
    Ok((cluster.kubectl, archive.name))
}

fn push_for_existing_cluster(context: &str, registry: &str) -> Result<(Kubectl, String)> {
    let mut preflight = Preflight::default();
    preflight.check(CRANE.check());
    let cluster = preflight.check(Existing::find(context));
    let architectures = cluster.as_ref().and_then(|cluster| {
        preflight.check(list_nodes(cluster).and_then(|nodes| nodes::architectures(&nodes)))
    });
    // An autoscaler may have no node yet, and then the usual kind is the best guess.
    let architectures = architectures
        .map(|it| if it.is_empty() { BTreeSet::from([Architecture::Amd64]) } else { it });
    let builders: Vec<_> = architectures
        .into_iter()
        .flatten()
        .flat_map(|it| Builder::choose(it, &mut preflight))
        .collect();
    let cluster = preflight.finish_with(cluster)?;

    cluster.kubectl.write_wrapper(&paths::kubectl_wrapper())?;
    let build = |builder: &Builder| {
        let built = builder.start(OPERATOR_PROGRAMS, Profile::Release)?.finish()?;
        image::operator(&built, &format!("deploy/valkey-operator-{}.tar", built.architecture))
    };
    let archives = builders.iter().map(build).collect::<Result<Vec<_>>>()?;
    Ok((cluster.kubectl, registry::push(&archives, registry)?))
}

fn list_nodes(cluster: &Existing) -> Result<Vec<Node>> {
    nodes::list(&cluster.kubectl).with_context(|| {
        format!("The nodes of `{}` cannot be listed; is it running?", cluster.kubectl.context)
    })
}
