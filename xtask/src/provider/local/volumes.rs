//! A volume provisioner: each claim gets a folder on the node that the scheduler chose for it.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde_json::{Value, json};

use super::state::State;
use crate::files;

const PROVISIONER: &str = "valkey-operator.rs/local-folder";

struct Class {
    name: &'static str,
    is_default: bool,
    /// The kubelet applies `fsGroup` to a `local` volume, and not to a `hostPath`.
    source: &'static str,
}

const CLASSES: [Class; 2] = [
    Class { name: "standard", is_default: true, source: "local" },
    // Only root can write to these, as on a minikube of several nodes.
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

pub async fn provision_forever(state: State) -> Result<()> {
    let kubeconfig = Kubeconfig::read_from(state.inner_kubeconfig())?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let client = Client::try_from(config)?;
    loop {
        // A new watch begins with every claim, so whatever failed is tried again.
        if let Err(error) = watch_claims(&client, &state).await {
            eprintln!("{error:#}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn watch_claims(client: &Client, state: &State) -> Result<()> {
    let claims = Api::<PersistentVolumeClaim>::all(client.clone());
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let mut claims = pin!(watcher(claims, watcher::Config::default()).applied_objects());
    while let Some(claim) = claims.try_next().await? {
        if let Some((volume, size)) = growth_of(&claim) {
            let params = PatchParams::default();
            let claims = Api::<PersistentVolumeClaim>::namespaced(
                client.clone(),
                &claim.namespace().unwrap_or_default(),
            );
            volumes
                .patch(volume, &params, &Patch::Merge(json!({"spec": {"capacity": size}})))
                .await?;
            claims
                .patch_status(
                    &claim.name_any(),
                    &params,
                    &Patch::Merge(json!({"status": {"capacity": size}})),
                )
                .await?;
        }
        let Some(volume) = volume_for(&claim) else { continue };
        let folder = state.on_disk_of(&volume.node, &volume.path);
        files::create_folder(&folder)?;
        files::set_mode(&folder, 0o755)?;
        let params = PatchParams::apply(PROVISIONER).force();
        volumes.patch(&volume.name, &params, &Patch::Apply(volume.object)).await?;
    }
    Ok(())
}

/// A folder has no size, so growing it only takes saying so.
fn growth_of(claim: &PersistentVolumeClaim) -> Option<(&str, Value)> {
    let spec = claim.spec.as_ref().filter(|spec| {
        CLASSES.iter().any(|it| spec.storage_class_name.as_deref() == Some(it.name))
    })?;
    let asked = spec.resources.as_ref()?.requests.as_ref()?;
    let has = claim.status.as_ref()?.capacity.as_ref()?;
    (asked != has).then_some((spec.volume_name.as_deref()?, json!(asked)))
}

struct Volume {
    name: String,
    node: String,
    path: String,
    object: Value,
}

/// Nothing for a claim that is bound, not yet scheduled, or of someone else's class.
fn volume_for(claim: &PersistentVolumeClaim) -> Option<Volume> {
    let spec = claim.spec.as_ref().filter(|spec| spec.volume_name.is_none())?;
    let class = CLASSES.iter().find(|it| spec.storage_class_name.as_deref() == Some(it.name))?;
    let node = claim.annotations().get("volume.kubernetes.io/selected-node")?.clone();
    let name = format!("pvc-{}", claim.uid()?);
    let path = format!("/var/lib/volumes/{name}");
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    let object = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            class.source: {"path": path},
            "storageClassName": class.name,
            "accessModes": spec.access_modes,
            "capacity": spec.resources.as_ref()?.requests,
            "claimRef": claim.object_ref(&()),
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    });
    Some(Volume { name, node, path, object })
}
