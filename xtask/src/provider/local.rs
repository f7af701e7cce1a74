//! A real Kubernetes of one or more nodes, in Linux namespaces, with no Docker and no image registry.
//!
//! The control plane lives in a [`sandbox`], and each node in another one inside it. So:
//! - the cluster's network has no route out, and only the [`relay`] leads in;
//! - its mounts and links are invisible to the host, whose kernel settings it cannot write;
//! - ending the control plane's first process ends everything.

mod control_plane;
mod credentials;
mod images;
mod network;
mod node;
mod node_config;
mod node_mounts;
mod programs;
mod relay;
mod sandbox;
mod state;
mod variant;
mod volumes;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use self::network::Network;
use self::node::Node;
use self::programs::Programs;
use self::state::State;
use self::variant::Variant;
use super::{Cluster, Purpose, Shape};
use crate::kubectl::Kubectl;
use crate::preflight::Preflight;
use crate::process::Run;
use crate::tools::{conda, debian};
use crate::{files, host, paths, progress, wait};

/// Marks the cluster's entry in its kubeconfig, as minikube marks its own.
pub const SIGNATURE: &str = "valkey-operator.rs/local";

/// How long any one part of the cluster may take to start or stop.
const PATIENCE: Duration = Duration::from_secs(120);

/// The parts of the cluster that are the xtask itself, run inside the control plane's sandbox.
#[derive(Subcommand)]
pub enum Daemon {
    Relay,
    Volumes { state: PathBuf, context: String },
}

impl Daemon {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Relay => relay::serve(),
            Self::Volumes { state, context } => {
                volumes::provision_forever(&State::new(state), context)
            }
        }
    }
}

/// A `PATH` with etcd and kube-apiserver, which it installs.
pub fn search_path() -> Result<String> {
    Ok(Programs::install(&Variant::choose(&Shape::default(), None)?.kubernetes)?.search_path())
}

pub fn check(shape: &Shape, preflight: &mut Preflight) {
    preflight.check(check_host().context(CANNOT_RUN));
    preflight.check(conda::micromamba());
    preflight.check(Variant::choose(shape, None));
    if shape.ipv6 {
        preflight.check(check_ipv6());
    }
}

const CANNOT_RUN: &str = "The local provider cannot run here";

/// Says why this machine cannot run the provider, if it cannot.
pub fn check_host() -> Result<()> {
    ensure!(debian::is_host(), "it needs Debian 12");
    ensure!(host::is_root(), "it needs to run as root");
    ensure!(
        Command::new("unshare").args(sandbox::NAMESPACES).args(["--fork", "true"]).succeeds(),
        "it needs to create namespaces, and `unshare` is refused (a container must be privileged)"
    );
    let cache = paths::cache()?;
    ensure!(
        !node_mounts::hides(&cache),
        "its nodes cannot see {}; set XDG_CACHE_HOME to another folder",
        cache.display()
    );
    Ok(())
}

fn check_ipv6() -> Result<()> {
    ensure!(Path::new("/proc/net/if_inet6").exists(), "--ipv6 needs a kernel that has IPv6 on.");
    Ok(())
}

pub struct Local {
    purpose: Purpose,
    state: State,
    variant: Variant,
    programs: Programs,
}

impl Local {
    pub fn new(purpose: Purpose, folder: PathBuf, shape: &Shape) -> Result<Self> {
        check_host().context(CANNOT_RUN)?;
        let state = State::new(folder);
        // A cluster that never started, as with a version that cannot run, leaves no choice behind.
        let present = Variant::recorded(&state).filter(|_| state.created_marker().exists());
        let variant = Variant::choose(shape, present)?;
        let programs = Programs::install(&variant.kubernetes)?;
        Ok(Self { purpose, state, variant, programs })
    }

    fn network(&self) -> Network {
        self.variant.network
    }

    fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let nodes = (1..=u8::MAX).map(|number| Node { cluster: self, number });
        nodes.take_while(|node| node.path("").exists())
    }

    fn node(&self, name: &str) -> Result<Node<'_>> {
        self.nodes()
            .find(|node| node.name() == name)
            .with_context(|| format!("there is no node `{name}`"))
    }

    fn on_all_nodes(&self, action: impl Fn(&Node) -> Result<()> + Sync) -> Result<()> {
        let action = &action;
        thread::scope(|scope| {
            let threads: Vec<_> =
                self.nodes().map(|node| scope.spawn(move || action(&node))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|it| panic::resume_unwind(it)))
        })
    }

    fn is_usable(&self) -> Result<bool> {
        // Without the sandbox, the recorded port may belong to someone else, so it is not dialled.
        Ok(self.state.created_marker().exists()
            && control_plane::sandbox(self).is_ok()
            && self.kubectl()?.command(control_plane::READINESS_PROBE).succeeds())
    }

    fn create(&self, node_count: u8, images: &[PathBuf]) -> Result<()> {
        self.state.create()?;
        self.variant.record(&self.state)?;
        for number in 1..=node_count {
            files::create_folder(&Node { cluster: self, number }.path(""))?;
        }
        control_plane::start(self)?;
        self.on_all_nodes(|node| node.power_on(images))?;
        self.wait_until_ready()?;
        files::write(&self.state.created_marker(), "")
    }

    fn wait_until_ready(&self) -> Result<()> {
        self.network().route_services(self)?;
        let kubectl = self.kubectl()?;
        wait::until("the nodes to be ready", PATIENCE, || {
            kubectl
                .command(&["wait", "--for=condition=Ready", "--timeout=5s", "node"])
                .args(self.nodes().map(|node| node.name()))
                .run_quietly()
        })?;
        // Pods are refused until it exists.
        wait::until("the default service account", PATIENCE, || {
            kubectl.command(&["get", "serviceaccount", "default"]).run_quietly()
        })
    }

    fn stop(&self) -> Result<()> {
        control_plane::sandbox(self).map_or(Ok(()), |sandbox| sandbox.destroy())
    }
}

impl Cluster for Local {
    fn start(&self, shape: &Shape) -> Result<()> {
        let (name, variant) = (self.purpose.cluster_name(), &self.variant);
        Programs::install_on_host()?;
        if self.is_usable()? {
            if let Some(present) = Variant::recorded(&self.state) {
                let difference = format!("runs {present}, and not {variant}");
                self.purpose.ensure_unchanged(present == *variant, difference)?;
            }
            progress::report("cluster", format!("Reusing {name}, with {variant}"));
            self.on_all_nodes(|node| node.power_on(&[]))?;
            return self.wait_until_ready();
        }
        if self.state.folder().exists() {
            progress::report(
                "cluster",
                format!("{name} has stopped; replacing it with an empty one"),
            );
            self.remove()?;
        }
        let images = images::install(&self.programs)?;
        progress::report("cluster", format!("Starting {name}, with {variant}"));
        if let Err(error) = self.create(shape.node_count(), &images) {
            self.stop()?;
            let logs = self.state.logs();
            return Err(error.context(format!("the cluster did not start; see {}", logs.display())));
        }
        Ok(())
    }

    fn kubectl(&self) -> Result<Kubectl> {
        Ok(Kubectl {
            program: self.programs.kubectl(),
            kubeconfig: self.state.host_kubeconfig().into(),
            context: self.purpose.cluster_name().into(),
        })
    }

    fn load_image(&self, archive: &Path) -> Result<()> {
        self.on_all_nodes(|node| node.load_image(archive))
    }

    fn export_logs(&self, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        for log in fs::read_dir(self.state.logs())? {
            let log = log?;
            fs::copy(log.path(), folder.join(log.file_name()))?;
        }
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        self.stop()?;
        files::remove(self.state.folder())
    }

    fn node_exec(&self, node: &str, command: &[String]) -> Result<String> {
        self.node(node)?.sandbox()?.enter().args(command).read()
    }

    fn power_off(&self, node: &str) -> Result<()> {
        self.node(node)?.power_off()?;
        self.network().route_services(self)
    }

    fn power_on(&self, node: &str) -> Result<()> {
        self.node(node)?.power_on(&[])?;
        self.network().route_services(self)
    }
}
