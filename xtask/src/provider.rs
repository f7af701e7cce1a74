//! The ways to get a Kubernetes cluster.

pub mod engine;
pub mod existing;
mod kind;
pub mod local;
mod minikube;
mod node_image;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};

use self::engine::Engine;
pub use self::node_image::NodeImage;
use crate::architecture::Architecture;
use crate::kubectl::Kubectl;
use crate::preflight::{Preflight, problem};
use crate::tools::clients::{KIND, MINIKUBE};
use crate::{files, host, paths, progress};

/// A cluster that the xtask creates and owns. It has a kubeconfig of its own.
///
/// This is all that differs between providers. Nodes are named as in `kubectl get nodes`.
pub trait Cluster {
    /// Creates the cluster, or brings back whatever part of it has stopped.
    fn start(&self, shape: &Shape) -> Result<()>;
    fn kubectl(&self) -> Result<Kubectl>;
    /// A success does not prove that every node has the image.
    fn load_image(&self, archive: &Path) -> Result<()>;
    /// Copies the logs of Kubernetes itself into `folder`.
    fn export_logs(&self, folder: &Path) -> Result<()>;
    fn remove(&self) -> Result<()>;
    /// Runs a command as root on the node and returns what it printed.
    fn node_exec(&self, node: &str, command: &[String]) -> Result<String>;
    /// Stops everything on the node at once, with no chance to clean up.
    fn power_off(&self, node: &str) -> Result<()>;
    /// Starts the node again with its disks.
    fn power_on(&self, node: &str) -> Result<()>;
}

/// What the user has asked for. A cluster that exists keeps whatever was not asked for.
#[derive(Default)]
pub struct Shape {
    /// How many nodes run pods.
    pub nodes: Option<u8>,
    pub node_image: Option<NodeImage>,
    pub ipv6: bool,
}

impl Shape {
    fn node_count(&self) -> u8 {
        self.nodes.unwrap_or(1)
    }

    /// The numbers of the nodes beside the control plane. A cluster of one node has none.
    fn workers(&self) -> impl Iterator<Item = u8> {
        1..=if self.node_count() > 1 { self.node_count() } else { 0 }
    }

    fn node_image(&self) -> NodeImage {
        self.node_image.clone().unwrap_or_default()
    }
}

/// The flags that say which Kubernetes a new cluster runs.
#[derive(Args)]
pub struct Platform {
    /// A version of Kubernetes, or kind's node image. The other providers take its version
    #[arg(long, visible_alias = "kubernetes", value_name = "VERSION|IMAGE")]
    node_image: Option<NodeImage>,
    /// Give nodes, pods and Services only IPv6 addresses. Needs the local provider
    #[arg(long)]
    ipv6: bool,
}

impl Platform {
    pub fn with_nodes(&self, nodes: Option<u8>) -> Shape {
        Shape { nodes, node_image: self.node_image.clone(), ipv6: self.ipv6 }
    }
}

/// Each purpose has its own cluster, so that tests never disturb what the user has deployed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Development,
    EndToEnd,
}

impl Purpose {
    pub fn cluster_name(self) -> &'static str {
        match self {
            Self::Development => "valkey-operator",
            Self::EndToEnd => "valkey-operator-e2e",
        }
    }

    /// The tests use an unusual domain, to catch code that assumes the usual one.
    pub fn dns_domain(self) -> &'static str {
        match self {
            Self::Development => "cluster.local",
            Self::EndToEnd => "valkey.test",
        }
    }

    pub fn removal_command(self) -> &'static str {
        match self {
            Self::Development => "cargo xtask undeploy",
            Self::EndToEnd => "cargo xtask undeploy --e2e",
        }
    }

    /// A cluster that exists is never taken for the one that the flags describe, nor replaced unasked.
    pub fn ensure_unchanged(self, is_as_asked: bool, difference: String) -> Result<()> {
        let (name, command) = (self.cluster_name(), self.removal_command());
        let description = format!(
            "the cluster {name} exists already, and {difference}. This removes it, with its data:"
        );
        if is_as_asked { Ok(()) } else { Err(problem(description, command)) }
    }

    pub fn lock(self) -> Result<File> {
        files::lock(&self.folder()?)
    }

    fn folder(self) -> Result<PathBuf> {
        Ok(paths::cache()?.join("clusters").join(self.cluster_name()))
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Provider {
    /// Nodes in Docker or Podman containers
    Kind,
    /// Nodes on any of minikube's drivers
    Minikube,
    /// Nodes in Linux namespaces, with no Docker and no image registry
    Local,
}

impl Provider {
    /// The provider that was asked for, or the one in use, or the one that suits this machine.
    pub fn choose(requested: Option<Self>, purpose: Purpose, shape: &Shape) -> Result<Self> {
        let (provider, reason) = if let Some(provider) = requested {
            (provider, "as requested".to_owned())
        } else if let Some(provider) = Self::in_use(purpose)?.first() {
            (*provider, "which made the cluster before".to_owned())
        } else {
            Self::suitable(shape)
        };
        progress::report("cluster", format!("Using the {provider} provider, {reason}"));
        Ok(provider)
    }

    fn suitable(shape: &Shape) -> (Self, String) {
        let has_minikube = MINIKUBE.own().is_some();
        match (Engine::find(), local::check_host()) {
            _ if shape.ipv6 => (Self::Local, "because only it has IPv6".into()),
            (Ok(_), _) if has_minikube && KIND.check().is_err() => {
                (Self::Minikube, "because it is installed and kind is not".into())
            }
            (Ok(engine), _) => (Self::Kind, format!("because {engine} is running")),
            (Err(_), Ok(())) => (Self::Local, "because Docker cannot be used".into()),
            (Err(error), _) if has_minikube && minikube::has_another_driver() => {
                (Self::Minikube, format!("because it has another driver than Docker. {error}"))
            }
            (Err(_), Err(obstacle)) => (
                Self::Kind,
                format!("because local, which needs no Docker, cannot run: {obstacle}"),
            ),
        }
    }

    /// Notes what the provider lacks here, and foretells the architecture of its nodes.
    pub fn check(self, shape: &Shape, preflight: &mut Preflight) -> Option<Architecture> {
        if shape.ipv6 && self != Self::Local {
            preflight.note(anyhow!("--ipv6 needs --provider local."));
        }
        let engine = match self {
            Self::Kind => kind::check(shape, preflight),
            Self::Minikube => minikube::check(shape, preflight),
            Self::Local => {
                local::check(shape, preflight);
                None
            }
        };
        preflight.check(engine.map_or_else(host::architecture, |engine| engine.architecture()))
    }

    /// kind's network plugin does, and minikube's depends on its version.
    pub fn enforces_network_policies(self) -> bool {
        self == Self::Kind
    }

    /// The providers that have made a cluster for `purpose` and not yet removed it.
    pub fn in_use(purpose: Purpose) -> Result<Vec<Self>> {
        let folder = purpose.folder()?;
        let providers = Self::value_variants().iter().copied();
        Ok(providers.filter(|provider| folder.join(provider.to_string()).exists()).collect())
    }

    /// What the xtask keeps of the cluster.
    pub fn folder(self, purpose: Purpose) -> Result<PathBuf> {
        Ok(purpose.folder()?.join(self.to_string()))
    }

    /// The cluster as it is.
    pub fn cluster(self, purpose: Purpose) -> Result<Box<dyn Cluster>> {
        self.cluster_for(purpose, &Shape::default())
    }

    /// A cluster that is about to be started with this shape.
    pub fn cluster_for(self, purpose: Purpose, shape: &Shape) -> Result<Box<dyn Cluster>> {
        let folder = self.folder(purpose)?;
        Ok(match self {
            Self::Kind => Box::new(kind::Kind::new(purpose, folder)?),
            Self::Minikube => Box::new(minikube::Minikube::new(purpose, folder)?),
            Self::Local => Box::new(local::Local::new(purpose, folder, shape)?),
        })
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Kind => "kind",
            Self::Minikube => "minikube",
            Self::Local => "local",
        })
    }
}

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Each node is alone in its zone.
fn zone(node_number: u8) -> String {
    format!("zone-{node_number}")
}
