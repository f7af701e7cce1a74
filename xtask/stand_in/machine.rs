//! The imagined machine that the stand-ins answer for. It is kept in a file between their calls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names the folder that holds [`FILE`].
pub const VARIABLE: &str = "STAND_IN_FOLDER";
/// A file in that folder, which a build keeps locked while it waits.
pub const BUILD_LOCK: &str = "build.lock";
const FILE: &str = "machine.json";

pub fn file(folder: &Path) -> PathBuf {
    folder.join(FILE)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Machine {
    /// As `uname` spells it, like the next two.
    pub system: String,
    pub processor: String,
    /// That of Docker's or Podman's machine, and so of the nodes.
    pub engine_processor: String,
    pub is_root: bool,
    pub glibc: Option<String>,
    pub has_static_libc: bool,
    pub inotify_instances: u64,
    pub inotify_watches: u64,
    pub docker: Daemon,
    pub is_docker_desktop: bool,
    pub has_cgroup_v1: bool,
    pub has_buildx: bool,
    pub kind_version: String,
    /// Becomes the contents of every program that is built.
    pub source: String,
    pub build: BuildBehaviour,
    /// Loading an image fails on this node.
    pub full_node: Option<String>,
    /// By the name of the context.
    pub clusters: BTreeMap<String, Cluster>,
    pub current_context: Option<String>,
    pub calls: Vec<Call>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub enum Daemon {
    #[default]
    Running,
    Stopped,
    RefusesUser,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum BuildBehaviour {
    #[default]
    Succeeds,
    Fails,
    /// Ends only once there is a cluster, so it never does unless the two overlap.
    WaitsForCluster,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Cluster {
    pub is_minikube: bool,
    /// Docker knows nothing of such a cluster, and Podman nothing of the others.
    pub is_on_podman: bool,
    /// The file that has the context. None is the user's own.
    pub kubeconfig: Option<String>,
    /// kind's node image, or minikube's version of Kubernetes.
    pub version: String,
    pub nodes: Vec<Node>,
    /// Their provisioners, and whether each is the default.
    pub storage_classes: BTreeMap<String, bool>,
    pub pods: Vec<Value>,
    /// The image of the operator's Deployment.
    pub operator: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub architecture: String,
    pub is_control_plane: bool,
    pub is_stopped: bool,
    pub labels: BTreeMap<String, String>,
    pub is_tainted: bool,
    pub images: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub program: String,
    pub arguments: Vec<String>,
    pub input: String,
}
