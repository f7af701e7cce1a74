//! Finds out whether nodes have an image, by running it on each of them.
//!
//! Nothing less will do. `minikube image load` exits with 0 when it fails, `minikube image ls`
//! merges the nodes' lists, and a node's status lists its images late and only the largest.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::Node;
use crate::kubectl::Kubectl;
use crate::operator::NAMESPACE;
use crate::process::{self, Run};
use crate::wait;

const LABEL: &str = "valkey-operator.rs/image-check";
/// Long enough for a pull.
const PATIENCE: Duration = Duration::from_secs(300);

/// An image, and a command in it that exits with 0 at once.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub image: &'a str,
    pub command: &'a [&'a str],
}

#[derive(Debug, PartialEq)]
pub struct Missing {
    pub node: String,
    pub image: String,
}

pub fn find_missing(kubectl: &Kubectl, nodes: &[Node], checks: &[Check]) -> Result<Vec<Missing>> {
    run(kubectl, nodes, checks, "Never")
}

/// Has each node pull those that it lacks.
pub fn pull(kubectl: &Kubectl, nodes: &[Node], checks: &[Check]) -> Result<()> {
    run(kubectl, nodes, checks, "IfNotPresent").map(drop)
}

fn run(kubectl: &Kubectl, nodes: &[Node], checks: &[Check], pull: &str) -> Result<Vec<Missing>> {
    // The pods of an earlier check may still be on their way out.
    let run = process::unique_tag();
    if !kubectl.command(&["get", "namespace", NAMESPACE]).succeeds() {
        kubectl.command(&["create", "namespace", NAMESPACE]).run_quietly()?;
    }
    // Pods are refused until it exists.
    wait::until("the namespace's service account", Duration::from_secs(60), || {
        kubectl.command(&["get", "serviceaccount", "default", "-n", NAMESPACE]).run_quietly()
    })?;
    let pods: Vec<_> = nodes
        .iter()
        .enumerate()
        .map(|(index, node)| pod(&run, index, node, checks, pull))
        .collect();

    let ours = format!("--selector={LABEL}={run}");
    let ended = kubectl.apply(&pods).and_then(|()| {
        wait::until("the images to run on each node", PATIENCE, || {
            let found = kubectl.list(&["pods", "-n", NAMESPACE, &ours])?;
            ensure!(found.len() == pods.len(), "some pods that check them have been deleted");
            found.iter().map(outcome).collect::<Result<Vec<_>>>()
        })
    });
    // Those of an interrupted run go too.
    let all = format!("--selector={LABEL}");
    kubectl.command(&["delete", "pods", "-n", NAMESPACE, "--wait=false", &all]).run_quietly()?;
    Ok(ended?.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn pod(run: &str, index: usize, node: &Node, checks: &[Check], pull: &str) -> Value {
    let container = |(index, check): (usize, &Check)| {
        json!({
            "name": format!("image-{index}"),
            "image": check.image,
            "imagePullPolicy": pull,
            "command": check.command,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("image-check-{run}-{index}"), "namespace": NAMESPACE, "labels": {LABEL: run}},
        "spec": {
            "nodeName": node.name,
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": Value::from_iter(checks.iter().enumerate().map(container)),
        },
    })
}

/// The outer error means that the pod has not ended yet, and the inner one that it has failed.
fn outcome(pod: &Value) -> Result<Result<Vec<Missing>>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let (node, status) = (text(&pod["spec"]["nodeName"]), &pod["status"]);
    let failure = |what: String| Ok(Err(anyhow!("{node} cannot run {what}")));
    // The kubelet has refused the pod as a whole.
    if status["phase"] == "Failed" && status["message"].is_string() {
        return failure(format!("a pod: {}", text(&status["message"])));
    }
    let mut missing = Vec::new();
    for container in pod["spec"]["containers"].as_array().into_iter().flatten() {
        let image = text(&container["image"]);
        let state = (status["containerStatuses"].as_array().into_iter().flatten())
            .find(|status| status["name"] == container["name"])
            .map(|status| &status["state"])
            .with_context(|| format!("{node} has not started {image}"))?;
        match state["terminated"]["exitCode"].as_i64() {
            Some(0) => {}
            Some(_) => {
                return failure(format!("{image}: {}", text(&state["terminated"]["message"])));
            }
            None if state["waiting"]["reason"] == "ErrImageNeverPull" => {
                missing.push(Missing { node: node.clone(), image });
            }
            None => bail!("{image} on {node} is {state}"),
        }
    }
    Ok(Ok(missing))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_of(status: Value) -> Result<Result<Vec<Missing>>> {
        let spec = json!({"nodeName": "node2", "containers": [{"name": "a", "image": "app:1"}]});
        outcome(&json!({"spec": spec, "status": status}))
    }

    fn in_state(state: Value) -> Result<Result<Vec<Missing>>> {
        outcome_of(json!({"containerStatuses": [{"name": "a", "state": state}]}))
    }

    #[test]
    fn only_a_clean_exit_counts_as_having_the_image() {
        assert_eq!(in_state(json!({"terminated": {"exitCode": 0}})).unwrap().unwrap(), []);
        assert_eq!(
            in_state(json!({"waiting": {"reason": "ErrImageNeverPull"}})).unwrap().unwrap(),
            [Missing { node: "node2".into(), image: "app:1".into() }]
        );
        assert!(in_state(json!({"waiting": {"reason": "ContainerCreating"}})).is_err());
        assert!(outcome_of(json!({"phase": "Pending"})).is_err());
    }

    #[test]
    fn a_failure_is_final_and_quotes_the_node() {
        let ended = json!({"terminated": {"exitCode": 255, "message": "exec format error\n"}});
        let error = in_state(ended).unwrap().unwrap_err();
        assert_eq!(error.to_string(), "node2 cannot run app:1: exec format error");
        let refused = outcome_of(json!({"phase": "Failed", "message": "out of pods"}));
        assert_eq!(
            refused.unwrap().unwrap_err().to_string(),
            "node2 cannot run a pod: out of pods"
        );
    }
}
