//! The ways to get a Kubernetes cluster.

mod docker;
pub mod existing;
mod kind;
pub mod local;
mod minikube;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::ValueEnum;

use crate::kubectl::Kubectl;
use crate::{files, paths, process};

/// A cluster that the xtask creates and owns. It has a kubeconfig of its own.
pub trait Cluster: valkey_operator_e2e::Provider {
    /// Creates the cluster, or brings back whatever part of it has stopped.
    fn start(&self) -> Result<()>;
    fn kubectl(&self) -> Result<Kubectl>;
    fn load_image(&self, archive: &Path) -> Result<()>;
    /// Copies the logs of Kubernetes itself into `folder`.
    fn export_logs(&self, folder: &Path) -> Result<()>;
    fn remove(&self) -> Result<()>;
}

/// Each purpose has its own cluster, so that tests never disturb what the user has deployed.
#[derive(Clone, Copy, PartialEq)]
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

    pub fn lock(self) -> Result<File> {
        files::lock(&self.folder()?)
    }

    fn folder(self) -> Result<PathBuf> {
        Ok(paths::cache()?.join("clusters").join(self.cluster_name()))
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Provider {
    /// Nodes in Docker containers
    Kind,
    /// Nodes on any of minikube's drivers
    Minikube,
    /// Nodes in Linux namespaces, with no Docker and no image registry
    Local,
}

impl Provider {
    /// The provider that was asked for, or the one in use, or the first that this machine can run.
    pub fn choose(requested: Option<Self>, purpose: Purpose) -> Result<Self> {
        let (provider, reason) = if let Some(provider) = requested {
            (provider, "as requested")
        } else if let Some(provider) = Self::in_use(purpose)?.first() {
            (*provider, "which made the cluster before")
        } else if docker::is_running() {
            (Self::Kind, "because Docker is running")
        } else if let Err(obstacle) = local::check_host() {
            if process::find("minikube").is_none() {
                bail!(
                    "no provider can run here. Install and start Docker (for kind), or install \
                     minikube. The local provider needs neither, but {obstacle}"
                );
            }
            (Self::Minikube, "because it is installed and Docker is not running")
        } else {
            (Self::Local, "because Docker is not running")
        };
        println!("Using the {provider} provider, {reason}");
        Ok(provider)
    }

    /// The providers that have made a cluster for `purpose` and not yet removed it.
    pub fn in_use(purpose: Purpose) -> Result<Vec<Self>> {
        let folder = purpose.folder()?;
        let providers = Self::value_variants().iter().copied();
        Ok(providers.filter(|provider| folder.join(provider.to_string()).exists()).collect())
    }

    pub fn cluster(self, purpose: Purpose) -> Result<Arc<dyn Cluster>> {
        let folder = purpose.folder()?.join(self.to_string());
        Ok(match self {
            Self::Kind => Arc::new(kind::Kind::new(purpose, folder)?),
            Self::Minikube => Arc::new(minikube::Minikube::new(purpose, folder)?),
            Self::Local => Arc::new(local::Local::new(purpose, folder)?),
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

/// Schedulable nodes in a cluster, numbered from 1.
const NODE_COUNT: u8 = 3;
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Each node is alone in its zone.
fn zone(node_number: u8) -> String {
    format!("zone-{node_number}")
}
