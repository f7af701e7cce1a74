//! From a provider to a cluster that has the images. `deploy` and the end-to-end suites share it.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::architecture::Architecture;
use crate::cargo::{Profile, Program};
use crate::image::Archive;
use crate::image::programs::{Build, Builder};
use crate::kubectl::Kubectl;
use crate::nodes::images::{self, Missing};
use crate::nodes::{self, Node};
use crate::preflight::Preflight;
use crate::progress;
use crate::provider::{Cluster, Provider, Purpose, Shape};

/// A provider that this machine can run, and a way to build for its nodes.
pub struct Setup {
    pub provider: Provider,
    pub builder: Builder,
    purpose: Purpose,
    shape: Shape,
}

/// A cluster whose nodes are ready, while the build may still go on.
pub struct Started {
    pub cluster: Box<dyn Cluster>,
    pub kubectl: Kubectl,
    pub nodes: Vec<Node>,
}

impl Setup {
    /// Adds its own checks to `preflight`, and finishes it.
    pub fn check(
        mut preflight: Preflight,
        provider: Option<Provider>,
        purpose: Purpose,
        shape: Shape,
    ) -> Result<Self> {
        let provider = Provider::choose(provider, purpose, &shape)?;
        let architecture = provider.check(&shape, &mut preflight);
        let builder = architecture.and_then(|it| Builder::choose(it, &mut preflight));
        Ok(Self { provider, builder: preflight.finish_with(builder)?, purpose, shape })
    }

    /// Starts the build, and the cluster beside it. A cluster that fails ends the build.
    pub fn start(&self, programs: &[Program], profile: Profile) -> Result<(Started, Build)> {
        let mut build = self.builder.start(programs, profile)?;
        let started = self.start_cluster()?;
        // It was foretold before there were nodes to ask.
        let actual = only_architecture(&started.nodes)?;
        if actual != self.builder.architecture {
            drop(build);
            let mut preflight = Preflight::default();
            let builder = Builder::choose(actual, &mut preflight);
            build = preflight.finish_with(builder)?.start(programs, profile)?;
        }
        Ok((started, build))
    }

    fn start_cluster(&self) -> Result<Started> {
        let cluster = self.provider.cluster_for(self.purpose, &self.shape)?;
        cluster.start(&self.shape)?;
        let kubectl = cluster.kubectl()?;
        let nodes = nodes::wait_until_ready(&kubectl)?;
        // A lone control plane runs pods, and any other is kept free of them.
        let count = nodes.iter().filter(|node| !node.is_control_plane).count().max(1);
        if let Some(wanted) = self.shape.nodes {
            let difference = format!("its number of nodes is {count}, and not {wanted}");
            self.purpose.ensure_unchanged(count == usize::from(wanted), difference)?;
        }
        progress::report("cluster", "Ready");
        Ok(Started { cluster, kubectl, nodes })
    }
}

/// One archive is loaded into every node.
pub fn only_architecture(nodes: &[Node]) -> Result<Architecture> {
    match Vec::from_iter(nodes::architectures(nodes)?)[..] {
        [architecture] => Ok(architecture),
        _ => bail!(
            "The nodes do not all have one architecture. Pass --registry, to push an image for each."
        ),
    }
}

/// Loads the archives, and makes sure that every node can run them.
pub fn load_images(
    kubectl: &Kubectl,
    nodes: &[Node],
    archives: &[&Archive],
    load: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    if archives.is_empty() {
        return Ok(());
    }
    for archive in archives {
        progress::report("image", format!("Loading {}", archive.name));
        load(&archive.path)?;
    }
    let checks: Vec<_> = archives.iter().map(|archive| archive.check()).collect();
    let missing = images::find_missing(kubectl, nodes, &checks)?;
    let lines: Vec<_> =
        missing.iter().map(|Missing { node, image }| format!("{node} lacks {image}")).collect();
    ensure!(lines.is_empty(), "the image did not reach every node: {}", lines.join(", "));
    Ok(())
}
