//! kind.

use std::env;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::engine;
use crate::images::{self, go_architecture};
use crate::machine::{Call, Cluster, Machine, Node};

const DEFAULT_IMAGE: &str = "kindest/node:v1.35.0";

pub fn answer(machine: &mut Machine, call: &Call) -> Result<String> {
    if call.words() == ["--version"] {
        return Ok(format!("kind version {}\n", machine.kind_version));
    }
    // It takes Docker whenever that is installed, whether or not it answers.
    let engine = env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or("docker".into());
    engine::reach(machine, &engine).context("ERROR: failed to list nodes")?;
    let is_on_podman = engine == "podman";
    let name = call.value("--name")?;
    let context = format!("kind-{name}");
    let full_node = machine.full_node.clone();
    let cluster = machine.clusters.get_mut(&context).filter(|it| it.is_on_podman == is_on_podman);
    match (&call.words()[..], cluster) {
        (["get", "nodes", ..], None) => {
            eprintln!("No kind nodes found for cluster {name:?}.");
            Ok(String::new())
        }
        (["get", "nodes", ..], Some(cluster)) => {
            Ok(cluster.nodes.iter().map(|node| format!("{}\n", node.name)).collect())
        }
        (["create", "cluster", ..], None) => {
            let cluster = Cluster { is_on_podman, ..create(machine, call, name)? };
            machine.clusters.insert(context, cluster);
            eprintln!("Creating cluster {name:?} ...\n ✓ Starting control-plane");
            Ok(String::new())
        }
        (["export", "kubeconfig", ..], Some(cluster)) => {
            cluster.kubeconfig = call.value("--kubeconfig").ok().map(str::to_owned);
            Ok(String::new())
        }
        (["export", "logs", ..], Some(_)) => Ok(String::new()),
        (["load", "image-archive", ..], Some(cluster)) => {
            for node in &mut cluster.nodes {
                ensure!(!node.is_stopped, "ERROR: container {} is not running", node.name);
                images::import(node, call.last_path(), full_node.as_deref())
                    .context("ERROR: failed to load image")?;
            }
            Ok(String::new())
        }
        (["delete", "cluster", ..], None) => Ok(String::new()),
        (["delete", "cluster", ..], Some(_)) => {
            machine.clusters.remove(&context);
            Ok(String::new())
        }
        _ => call.unknown(),
    }
}

fn create(machine: &Machine, call: &Call, name: &str) -> Result<Cluster> {
    let image = call.value("--image").unwrap_or(DEFAULT_IMAGE);
    let config: Value = serde_json::from_str(&call.input)?;
    let roles = config["nodes"].as_array().context("no nodes")?;
    ensure!(!image.contains("missing"), "ERROR: failed to pull image {image:?}");
    ensure!(
        !(machine.has_cgroup_v1 && image.contains(":v1.35"))
            && env::var_os("DOCKER_DEFAULT_PLATFORM").is_none(),
        " ✗ Starting control-plane\nERROR: failed to init node with kubeadm"
    );
    ensure!(
        roles.len() == 1 || machine.is_docker_desktop || machine.inotify_instances > 128,
        " ✗ Joining worker nodes\nERROR: too many open files"
    );
    let node = |(index, node): (usize, &Value)| Node {
        name: match index {
            0 => format!("{name}-control-plane"),
            1 => format!("{name}-worker"),
            _ => format!("{name}-worker{index}"),
        },
        architecture: go_architecture(&machine.engine_processor).into(),
        is_control_plane: node["role"] == "control-plane",
        is_tainted: node["role"] == "control-plane" && roles.len() > 1,
        labels: serde_json::from_value(node["labels"].clone()).unwrap_or_default(),
        ..Node::default()
    };
    Ok(Cluster {
        kubeconfig: call.value("--kubeconfig").ok().map(str::to_owned),
        version: image.into(),
        nodes: roles.iter().enumerate().map(node).collect(),
        storage_classes: [("rancher.io/local-path".into(), true)].into(),
        ..Cluster::default()
    })
}
