//! Plays the StatefulSet controller and the kubelets, once.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::Patch;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde_json::{from_value, json};
use valkey_operator_api::label;
use valkey_operator_contract::{AgentStatus, MemberId, NodeConfig, PodIdentity, file};
use valkey_operator_pki::{Identity, server_config};
use valkey_operator_reconcile::{Snapshot, inventory};
use valkey_operator_resources::SERVER_CONTAINER;

use crate::REQUESTS_AT_ONCE;
use crate::api_server::{ApiServer, NODES};
use crate::servers::{Member, Mounted, Servers};

/// Every cluster is a copy of the model, at addresses of its own.
pub async fn start(api: &ApiServer, model: Snapshot) -> Result<Servers> {
    let mut clusters = HashMap::new();
    let secrets = api.of::<Secret>().list(&Default::default()).await?;
    for (secret, config) in secrets.iter().filter_map(|it| Some((it, node_config(it)?))) {
        let text = |name| text(secret, name).context("a file is missing");
        let identity = Identity { certificate: text(file::CERTIFICATE)?, key: text(file::KEY)? };
        let tls = Arc::new(server_config(Some(&text(file::CA)?), &identity)?).into();
        let addresses = addresses(&model, clusters.len());
        let mounted = Mounted { tls, addresses, revision: Mutex::new(config.revision) };
        clusters.insert(config.cluster, Arc::new(mounted));
    }
    tokio::spawn(follow_secrets(api.of(), clusters.clone()));

    let (model, sets) = (Arc::new(model), api.of::<StatefulSet>().list(&Default::default()).await?);
    let ordinals = 0..=model.blueprint.spec.replicas;
    let places = sets.iter().flat_map(|set| ordinals.clone().map(move |ordinal| (set, ordinal)));
    let (pods, servers) = (api.of::<Pod>(), Servers::start()?);
    let each = |(set, ordinal): (&StatefulSet, u8)| {
        let mounted = clusters[&set.labels()[label::CLUSTER]].clone();
        start_pod(&pods, &servers, set.clone(), ordinal, model.clone(), mounted)
    };
    stream::iter(places).map(each).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    Ok(servers)
}

fn addresses(model: &Snapshot, cluster: usize) -> HashMap<IpAddr, IpAddr> {
    let first = Ipv4Addr::new(127, 1, 0, 0).to_bits() + (cluster * model.views().count()) as u32;
    model.views().zip(first..).map(|(view, ip)| (view.ip, Ipv4Addr::from_bits(ip).into())).collect()
}

async fn start_pod(
    pods: &Api<Pod>,
    servers: &Servers,
    set: StatefulSet,
    ordinal: u8,
    model: Arc<Snapshot>,
    mounted: Arc<Mounted>,
) -> Result<()> {
    let id = MemberId { shard: set.labels()[label::SHARD].parse()?, ordinal };
    let modelled = model.member(id).context("the model lacks a member")?;
    let (view, status) = modelled.view().zip(modelled.agent.clone()).context("it is down")?;
    let (name, ip) = (format!("{}-{ordinal}", set.name_any()), mounted.addresses[&view.ip]);

    let mut pod = json!(set.spec.as_ref().map(|spec| &spec.template));
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["ownerReferences"] = json!([set.controller_owner_ref(&())]);
    pod["spec"]["nodeName"] =
        json!(NODES[(usize::from(id.shard) + usize::from(ordinal)) % NODES.len()]);
    let pod = pods.create(&Default::default(), &from_value(pod)?).await?;

    let identity = PodIdentity { name, uid: pod.uid().unwrap_or_default() };
    let settings = inventory::pod(&pod).revision.settings;
    let status = AgentStatus { pod_uid: identity.uid.clone(), settings, ..status };
    servers.add(ip, Member { model, id, identity, status, mounted, was_asked: false.into() });

    let container = json!({
        "name": SERVER_CONTAINER, "image": "", "imageID": "", "ready": true, "restartCount": 0,
        "state": {"running": {}},
    });
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"phase": "Running", "podIP": ip, "conditions": conditions, "containerStatuses": [container]});
    let patch = Patch::Merge(json!({"status": status}));
    Ok(pods.patch_status(&pod.name_any(), &Default::default(), &patch).await.map(drop)?)
}

async fn follow_secrets(secrets: Api<Secret>, clusters: HashMap<String, Arc<Mounted>>) {
    let mut changes =
        watcher(secrets, Default::default()).default_backoff().applied_objects().boxed();
    while let Some(change) = changes.next().await {
        if let Some(config) = change.ok().as_ref().and_then(node_config)
            && let Ok(mut revision) = clusters[&config.cluster].revision.lock()
        {
            *revision = config.revision;
        }
    }
}

fn node_config(secret: &Secret) -> Option<NodeConfig> {
    serde_json::from_str(&text(secret, file::NODE_CONFIG)?).ok()
}

fn text(secret: &Secret, name: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok()
}
