//! Looks at a cluster as the operator does, from anywhere, and changes nothing.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::runtime::reflector::ObjectRef;
use kube::{Client, ResourceExt};
use valkey_operator_api::ValkeyCluster;
use valkey_operator_contract::{DryRunRequest, NodeConfig, file};
use valkey_operator_reconcile::pass::Depth;
use valkey_operator_reconcile::{Facts, Snapshot, inventory};
use valkey_operator_resources::{Blueprint, DEFAULT_IMAGE, OperatorConfig, annotation, install};

pub use crate::links::Tunnel;
use crate::observe::{Cache, Observer};
use crate::watches::Caches;

/// Keeps its connections between looks.
pub struct Inspector {
    client: Client,
    observer: Observer,
}

impl Inspector {
    /// Its user needs to read what the operator reads in the cluster's namespace, and the nodes.
    pub fn new(client: Client, tunnel: Tunnel) -> Self {
        let mut observer = Observer::default();
        observer.links.tunnel = Some(tunnel);
        Self { client, observer }
    }

    /// `cluster` need not be what is stored, so a plan can be made for a spec that is only proposed.
    pub async fn facts(&mut self, cluster: &ValkeyCluster) -> Result<Facts> {
        let caches = Caches::listed(
            &self.client,
            &cluster.namespace().context("the resource has no namespace")?,
        )
        .await?;
        let (operator, nobody) =
            (operator(cluster, &caches), futures::channel::mpsc::unbounded().0);
        let cache = Cache::new(self.client.clone(), caches, nobody, operator);
        let previous = cluster.status.clone().unwrap_or_default();
        let (snapshot, _) =
            self.observer.observe(&cache, cluster, previous, Depth::WithDiagnostics).await?;
        // What holds now is taken to have held for a moment, or a settled cluster would seem to be waiting.
        let mut snapshot = Facts::new(snapshot).into_snapshot();
        snapshot.now += Duration::from_secs(2);
        Ok(Facts::new(snapshot))
    }

    /// Has one agent try the snapshot's settings on a scratch server. A later snapshot has the outcome.
    pub async fn try_settings(
        &self,
        snapshot: &Snapshot,
        member: valkey_operator_contract::MemberId,
    ) -> Result<()> {
        let dry_run_request =
            DryRunRequest { settings: snapshot.desired.clone()?.settings, apply: false };
        Ok(self
            .observer
            .links
            .agent(member)
            .context("the agent does not answer")?
            .request_dry_run(&dry_run_request)
            .await?)
    }
}

/// The operator's flags, as far as the cluster's own objects show them.
fn operator(cluster: &ValkeyCluster, caches: &Caches) -> OperatorConfig {
    let mut operator = OperatorConfig {
        cluster_domain: "cluster.local".into(),
        agent_image: install::IMAGE.into(),
        default_image: DEFAULT_IMAGE.into(),
        operator_namespace: install::NAMESPACE.into(),
    };
    let names = Blueprint::new(cluster, operator.clone());
    let domain = || {
        let secret = caches
            .secrets
            .get(&ObjectRef::new(&names.node_secret_name()).within(&names.namespace))?;
        let config: NodeConfig =
            serde_json::from_slice(&secret.data.as_ref()?.get(file::NODE_CONFIG)?.0).ok()?;
        Some(
            config
                .peer_domain
                .strip_prefix(&format!(
                    "{}.{}.svc.",
                    names.headless_service_name(),
                    names.namespace
                ))?
                .to_owned(),
        )
    };
    let agent_image = || {
        let set = caches
            .stateful_sets
            .get(&ObjectRef::new(&names.shard_name(0)).within(&names.namespace))?;
        inventory::annotated(
            set.spec.as_ref()?.template.metadata.as_ref()?,
            annotation::AGENT_IMAGE,
        )
    };
    let operator_namespace = || {
        let policy = caches.policies.get(&ObjectRef::new(&names.name).within(&names.namespace))?;
        let peers = policy
            .spec
            .iter()
            .flat_map(|spec| spec.ingress.iter().flatten())
            .flat_map(|rule| rule.from.iter().flatten());
        peers.into_iter().find_map(|peer| {
            peer.namespace_selector.as_ref()?.match_labels.as_ref()?.values().next().cloned()
        })
    };
    operator.cluster_domain = domain().unwrap_or(operator.cluster_domain);
    operator.agent_image = agent_image().unwrap_or(operator.agent_image);
    operator.operator_namespace = operator_namespace().unwrap_or(operator.operator_namespace);
    operator
}
