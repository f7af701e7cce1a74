//! A cluster's nodes, as Kubernetes reports them. This is the same for every provider.

pub mod earlier_builds;
pub mod images;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::architecture::Architecture;
use crate::kubectl::Kubectl;
use crate::wait;

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Node {
    pub name: String,
    architecture: String,
    is_ready: bool,
    pub is_control_plane: bool,
}

/// Those that run Linux.
pub fn list(kubectl: &Kubectl) -> Result<Vec<Node>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let node = |object: &Value| Node {
        name: text(&object["metadata"]["name"]),
        architecture: text(&object["status"]["nodeInfo"]["architecture"]),
        is_ready: (object["status"]["conditions"].as_array().into_iter().flatten())
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
        is_control_plane: object["metadata"]["labels"]["node-role.kubernetes.io/control-plane"]
            .is_string(),
    };
    Ok(kubectl.list(&["nodes", "--selector=kubernetes.io/os=linux"])?.iter().map(node).collect())
}

pub fn architectures(nodes: &[Node]) -> Result<BTreeSet<Architecture>> {
    nodes.iter().map(|node| Architecture::parse(&node.architecture)).collect()
}

pub fn check_ready(nodes: &[Node]) -> Result<()> {
    ensure!(!nodes.is_empty(), "The cluster has no Linux node.");
    let unready: Vec<_> = nodes.iter().filter(|it| !it.is_ready).map(|it| &*it.name).collect();
    ensure!(
        unready.is_empty(),
        "These nodes are not ready, so they cannot be given the image: {}. Start them, or delete them.",
        unready.join(", ")
    );
    Ok(())
}

pub fn wait_until_ready(kubectl: &Kubectl) -> Result<Vec<Node>> {
    wait::until("the nodes to be ready", PATIENCE, || {
        let nodes = list(kubectl)?;
        check_ready(&nodes).map(|()| nodes)
    })
}
