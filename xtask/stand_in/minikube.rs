//! minikube.

use std::env;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::images::{self, go_architecture};
use crate::machine::{Call, Cluster, Machine, Node};

const DEFAULT_VERSION: &str = "v1.35.1";
const HOST_PATH: &str = "k8s.io/minikube-hostpath";
const LOCAL_PATH: &str = "rancher.io/local-path";

pub fn answer(machine: &mut Machine, call: &Call) -> Result<String> {
    match call.words()[..] {
        ["version", "--short"] => return Ok("v1.38.1\n".into()),
        ["profile", "list", ..] => return Ok(profiles(machine).to_string()),
        ["logs", ..] => return Ok("==> kubelet <==".into()),
        ["start", ..] => return start(machine, call),
        ["delete", ..] => drop(machine.clusters.remove(call.value("--profile")?)),
        _ => change(machine, call)?,
    }
    Ok(String::new())
}

fn profiles(machine: &Machine) -> Value {
    let profile = |(name, cluster): (&String, &Cluster)| {
        let nodes = Value::from_iter(cluster.nodes.iter().map(|node| json!({"Name": node.name})));
        let kubernetes = json!({"KubernetesVersion": cluster.version});
        json!({"Name": name, "Config": {"KubernetesConfig": kubernetes, "Nodes": nodes}})
    };
    let ours = machine.clusters.iter().filter(|(_, cluster)| cluster.is_minikube);
    json!({"invalid": [], "valid": Value::from_iter(ours.map(profile))})
}

fn start(machine: &mut Machine, call: &Call) -> Result<String> {
    ensure!(!machine.is_root || call.has("--force"), "X Exiting due to DRV_AS_ROOT");
    let (profile, version) = (call.value("--profile")?, call.value("--kubernetes-version").ok());
    let architecture = go_architecture(&machine.engine_processor);
    let node = |index: u8| Node {
        name: if index == 1 { profile.into() } else { format!("{profile}-m{index:02}") },
        architecture: architecture.into(),
        is_control_plane: index == 1,
        ..Node::default()
    };
    let count = call.value("--nodes").unwrap_or("1").parse()?;
    let cluster = machine.clusters.entry(profile.into()).or_insert_with(|| Cluster {
        is_minikube: true,
        version: version.unwrap_or(DEFAULT_VERSION).into(),
        nodes: (1..=count).map(node).collect(),
        storage_classes: [(HOST_PATH.into(), true)].into(),
        ..Cluster::default()
    });
    ensure!(
        version.is_none_or(|version| version >= cluster.version.as_str()),
        "X Exiting due to K8S_DOWNGRADE_UNSUPPORTED"
    );
    cluster.kubeconfig = env::var("KUBECONFIG").ok();
    cluster.nodes.iter_mut().for_each(|node| node.is_stopped = false);
    // Every start enables the addons again.
    if cluster.storage_classes.contains_key(HOST_PATH) {
        make_default(cluster, HOST_PATH);
    }
    Ok("* Done! kubectl is now configured\n".into())
}

fn change(machine: &mut Machine, call: &Call) -> Result<()> {
    let cluster = machine.clusters.get_mut(call.value("--profile")?).context("no such profile")?;
    match call.words()[..] {
        ["image", "load", ..] => {
            for node in cluster.nodes.iter_mut().filter(|node| !node.is_stopped) {
                let _only_logged =
                    images::import(node, call.last_path(), machine.full_node.as_deref());
            }
        }
        ["addons", "enable", "storage-provisioner-rancher", ..] => {
            make_default(cluster, LOCAL_PATH)
        }
        ["addons", "disable", "default-storageclass", ..] => {
            cluster.storage_classes.remove(HOST_PATH).context("\"standard\" not found")?;
        }
        ["node", "start", name, ..] => {
            let node = cluster.nodes.iter_mut().find(|node| node.name == name);
            node.context("no such node")?.is_stopped = false;
        }
        _ => return call.unknown(),
    }
    Ok(())
}

fn make_default(cluster: &mut Cluster, provisioner: &str) {
    cluster.storage_classes.values_mut().for_each(|is_default| *is_default = false);
    cluster.storage_classes.insert(provisioner.into(), true);
}
