//! End-to-end suites and benchmarks. They reach the cluster through the Kubernetes API and [`Provider`].

mod benchmarks;
mod harness;
mod load;
mod runner;
mod soak;
mod suites;

use std::path::PathBuf;
use std::sync::Arc;

/// The image that holds `/writer`, `/faulty-operator` and `/trace-receiver`.
pub const TOOLS_IMAGE: &str = "valkey-operator-e2e:dev";

/// The image whose entry point is an application that uses valkey-py.
pub const PYTHON_IMAGE: &str = "valkey-operator-e2e-python:dev";

/// The image that holds `/weed` of SeaweedFS, `/prometheus`, and `/redis-server` 7.2.
pub const SERVICES_IMAGE: &str = "valkey-operator-e2e-services:dev";
/// The stock images that the suites run.
pub const VALKEY_IMAGES: [&str; 3] =
    ["valkey/valkey:8.0.1", "valkey/valkey:9.0.3", "valkey/valkey:9.1.0"];

/// What the Kubernetes API cannot do to a node. Nodes are named as in `kubectl get nodes`.
pub trait Provider: Send + Sync {
    /// Runs a command as root on the node and returns what it printed.
    fn node_exec(&self, node: &str, command: &[&str]) -> anyhow::Result<String>;
    /// Stops everything on the node at once, with no chance to clean up.
    fn power_off(&self, node: &str) -> anyhow::Result<()>;
    /// Starts the node again with its disks.
    fn power_on(&self, node: &str) -> anyhow::Result<()>;
}

/// A cluster of three schedulable nodes, with the operator installed and the images loaded.
#[derive(Clone)]
pub struct Target {
    pub kubectl: PathBuf,
    pub kubeconfig: PathBuf,
    pub context: String,
    /// The cluster's DNS domain.
    pub domain: String,
    /// The install manifest, which the suites apply again after breaking the install.
    pub install: PathBuf,
    /// Where a failed test leaves logs and object dumps.
    pub artifacts: PathBuf,
    pub provider: Arc<dyn Provider>,
    /// The source tree, for what is in deploy/ and docs/.
    pub workspace: PathBuf,
    /// Programs on this machine, like the next two.
    pub plugin: PathBuf,
    pub helm: PathBuf,
    pub lua: PathBuf,
}

/// Runs the tests whose name contains `filter`, or any of its parts between commas.
pub fn test(target: Target, filter: Option<&str>) -> anyhow::Result<()> {
    test_with_notice(target, filter, || ())
}

/// The same, with a call when the cases that fill the processors are done. The rest mostly wait.
pub fn test_with_notice(
    target: Target,
    filter: Option<&str>,
    when_quiet: impl FnOnce(),
) -> anyhow::Result<()> {
    runner::run(target, &suites::all(), filter, when_quiet)
}

/// Runs the benchmarks likewise.
pub fn bench(target: Target, filter: Option<&str>) -> anyhow::Result<()> {
    runner::run(target, &benchmarks::all(), filter, || ())
}

/// Mixes random changes and faults for that long.
pub fn soak(target: Target, duration: std::time::Duration, seed: u64) -> anyhow::Result<()> {
    let site = harness::Site::connect(target)?;
    anyhow::ensure!(
        runner::passes(&site, "soak", true, |world| soak::run(world, duration, seed)),
        "seed {seed} has failed"
    );
    Ok(())
}
