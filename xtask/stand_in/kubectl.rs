//! kubectl, with as much of Kubernetes as an install touches. The `local` provider runs the real one.

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::machine::{Call, Cluster, Machine, Node};

pub fn answer(machine: &mut Machine, call: &Call) -> Result<String> {
    let (context, words) = match &call.words()[..] {
        ["config", "current-context"] => {
            return machine.current_context.clone().context("error: current-context is not set");
        }
        ["--context", context, words @ ..] => (*context, words.to_vec()),
        _ => return call.unknown(),
    };
    let (used, users_own) = (env::var("KUBECONFIG")?, env::var("HOME")? + "/.kube/config");
    let cluster = (machine.clusters.get_mut(context))
        .filter(|cluster| used == *cluster.kubeconfig.as_ref().unwrap_or(&users_own))
        .with_context(|| format!("error: cannot locate context {context}"))?;
    if words[0] != "config" {
        ensure!(!cluster.nodes[0].is_stopped, "The connection to the server was refused");
    }
    let list = |items: Vec<Value>| Ok(json!({"items": items}).to_string());
    match words[..] {
        ["config", "view", ..] => Ok(config(context, cluster).to_string()),
        ["get", _, "nodes", ..] => list(cluster.nodes.iter().map(node).collect()),
        ["get", _, "pods", ..] => list(cluster.pods.iter().map(|it| pod(it, cluster)).collect()),
        ["get", _, "storageclasses", ..] => {
            list(cluster.storage_classes.iter().map(class).collect())
        }
        _ => change(cluster, call, &words).map(|()| String::new()),
    }
}

fn change(cluster: &mut Cluster, call: &Call, words: &[&str]) -> Result<()> {
    match *words {
        ["get", "namespace" | "serviceaccount", ..] | ["wait", ..] => {}
        ["apply", .., "-"] => {
            let mut list: Value = serde_json::from_str(&call.input)?;
            cluster.pods = serde_json::from_value(list["items"].take())?;
        }
        ["delete", "pods", ..] => cluster.pods.clear(),
        ["apply", .., file] => {
            let manifest = fs::read_to_string(file)?;
            let image = manifest.lines().find_map(|it| it.trim().strip_prefix("image: "));
            cluster.operator = image.map(str::to_owned);
        }
        ["rollout", "status", ..] => {
            let image = cluster.operator.as_ref().context("not found")?;
            // Its two pods need not be on every node.
            let is_loaded = cluster.nodes.iter().any(|node| node.images.contains(image));
            ensure!(is_loaded || image.contains('/'), "timed out waiting for the condition");
        }
        [verb @ ("taint" | "label"), "--overwrite", "node", name, value] => {
            let node = cluster.nodes.iter_mut().find(|it| it.name == name).context("not found")?;
            node.is_tainted |= verb == "taint";
            node.labels
                .extend(value.split_once('=').map(|(key, value)| (key.into(), value.into())));
        }
        _ => return call.unknown(),
    }
    Ok(())
}

fn config(context: &str, cluster: &Cluster) -> Value {
    let signature = json!([{"extension": {"provider": "minikube.sigs.k8s.io"}}]);
    let extensions = cluster.is_minikube.then_some(signature);
    json!({"clusters": [{"name": context, "cluster": {"extensions": extensions}}]})
}

fn node(node: &Node) -> Value {
    let role = json!({"node-role.kubernetes.io/control-plane": ""});
    let ready =
        json!({"type": "Ready", "status": if node.is_stopped { "Unknown" } else { "True" }});
    json!({
        "metadata": {"name": node.name, "labels": node.is_control_plane.then_some(role)},
        "status": {"nodeInfo": {"architecture": node.architecture}, "conditions": [ready]},
    })
}

fn class((provisioner, is_default): (&String, &bool)) -> Value {
    let annotations =
        json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
    json!({"metadata": {"annotations": annotations}, "provisioner": provisioner})
}

fn pod(pod: &Value, cluster: &Cluster) -> Value {
    let node = cluster.nodes.iter().find(|node| pod["spec"]["nodeName"] == node.name);
    let status = |container: &Value| {
        let has_image = node.is_some_and(|it| it.images.iter().any(|it| container["image"] == *it));
        let state = match has_image {
            true => json!({"terminated": {"exitCode": 0}}),
            false => json!({"waiting": {"reason": "ErrImageNeverPull"}}),
        };
        json!({"name": container["name"], "state": state})
    };
    let statuses = pod["spec"]["containers"].as_array().into_iter().flatten().map(status);
    json!({"spec": pod["spec"], "status": {"containerStatuses": Value::from_iter(statuses)}})
}
