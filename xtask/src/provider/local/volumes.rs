//! A volume provisioner: each claim gets a folder on the node that the scheduler chose for it.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::iter;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Deserializer, Value, json};

use super::state::State;
use crate::files;
use crate::kubectl::Kubectl;
use crate::process::Run;

const PROVISIONER: &str = "valkey-operator.rs/local-folder";

struct Class {
    name: &'static str,
    is_default: bool,
    /// The kubelet applies `fsGroup` to a `local` volume, and not to a `hostPath`.
    source: &'static str,
}

const CLASSES: [Class; 2] = [
    Class { name: "standard", is_default: true, source: "local" },
    // Only root can write to these.
    Class { name: "root-owned", is_default: false, source: "hostPath" },
];

pub fn storage_classes() -> [Value; 2] {
    CLASSES.map(|class| {
        let is_default = class.is_default.to_string();
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {
                "name": class.name,
                "annotations": {"storageclass.kubernetes.io/is-default-class": is_default},
            },
            "provisioner": PROVISIONER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": true,
        })
    })
}

pub fn provision_forever(state: &State, context: String) -> ! {
    let kubeconfig = state.inner_kubeconfig().into();
    let kubectl = Kubectl { program: "kubectl".into(), kubeconfig, context };
    loop {
        // A new watch begins with every claim, so whatever failed is tried again.
        if let Err(error) = watch_claims(&kubectl, state) {
            eprintln!("{error:#}");
        }
        thread::sleep(Duration::from_secs(1));
    }
}

fn watch_claims(kubectl: &Kubectl, state: &State) -> Result<()> {
    let mut watch = kubectl
        .command(&["get", "pvc", "--all-namespaces", "--watch", "--output-watch-events"])
        .arg("--output=json")
        .stdout(Stdio::piped())
        .spawn()?;
    let output = BufReader::new(watch.stdout.take().context("kubectl has no output")?);
    let (sender, events) = mpsc::channel::<Value>();
    thread::spawn(move || {
        let mut events = Deserializer::from_reader(output).into_iter().map_while(Result::ok);
        events.try_for_each(|event| sender.send(event))
    });
    let outcome = events.iter().try_for_each(|first| {
        // Each call of kubectl is slow, so one serves all the claims that have changed meanwhile.
        let mut claims = BTreeMap::new();
        for mut event in iter::once(first).chain(events.try_iter()) {
            let uid = event["object"]["metadata"]["uid"].to_string();
            claims.insert(uid, (event["type"] != "DELETED").then(|| event["object"].take()));
        }
        provision(kubectl, state, &Vec::from_iter(claims.into_values().flatten()))
    });
    watch.kill().and_then(|()| watch.wait())?;
    outcome
}

fn provision(kubectl: &Kubectl, state: &State, claims: &[Value]) -> Result<()> {
    let mut objects = Vec::new();
    for volume in claims.iter().filter_map(volume_for) {
        let folder = state.on_disk_of(&volume.node, &volume.path);
        // A pod may already have changed the mode of one that exists.
        if !folder.exists() {
            files::create_folder(&folder)?;
            files::set_mode(&folder, 0o755)?;
        }
        objects.push(volume.object);
    }
    if !objects.is_empty() {
        kubectl.apply(&objects)?;
    }
    claims.iter().try_for_each(|claim| grow(kubectl, claim))
}

/// A folder has no size, so growing it only takes saying so.
fn grow(kubectl: &Kubectl, claim: &Value) -> Result<()> {
    let (asked, has) = (&claim["spec"]["resources"]["requests"], &claim["status"]["capacity"]);
    if class_of(claim).is_none() || has.is_null() || asked == has {
        return Ok(());
    }
    let patch = |object: &[&str], part: &str| {
        let patch = format!("--patch={}", json!({part: {"capacity": asked}}));
        kubectl.command(&["patch", "--type=merge", &patch]).args(object).run_quietly()
    };
    let text = |pointer| claim.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    patch(&["pv", text("/spec/volumeName")], "spec")?;
    let (name, namespace) = (text("/metadata/name"), text("/metadata/namespace"));
    patch(&["pvc", name, "--namespace", namespace, "--subresource=status"], "status")
}

fn class_of(claim: &Value) -> Option<&'static Class> {
    CLASSES.iter().find(|class| claim["spec"]["storageClassName"] == class.name)
}

struct Volume {
    node: String,
    path: String,
    object: Value,
}

/// Nothing for a claim that is bound, not yet scheduled, or of someone else's class.
fn volume_for(claim: &Value) -> Option<Volume> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let class = class_of(claim).filter(|_| spec["volumeName"].is_null())?;
    let node = metadata["annotations"]["volume.kubernetes.io/selected-node"].as_str()?.to_owned();
    let name = format!("pvc-{}", metadata["uid"].as_str()?);
    let path = format!("/var/lib/volumes/{name}");
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "uid": metadata["uid"],
    });
    let object = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            class.source: {"path": path},
            "storageClassName": class.name,
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "claimRef": claim,
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    });
    Some(Volume { node, path, object })
}
