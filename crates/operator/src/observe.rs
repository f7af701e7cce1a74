//! Makes a snapshot from the caches and from what each server and agent says.

mod clues;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, ResourceExt};
use serde_json::json;
use valkey_operator_api::{GROUP, Request, ValkeyCluster, ValkeyClusterStatus, limit};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::{Member, ObjectId, ObjectState, Server, Shard};
use valkey_operator_reconcile::{Memory, Snapshot, inventory};
use valkey_operator_resources::{Blueprint, annotation, network, workload};

use crate::kubernetes::{Namespaced, call};
use crate::links::Links;
use crate::pass::Context;

const _: () = assert!(MemberId::ORDINALS == limit::REPLICAS + 2);

#[derive(Default)]
pub struct Observer {
    pub links: Links,
    secrets: secrets::Reader,
    clues: clues::Clues,
}

impl Observer {
    /// Also returns the Secrets that are due to be written, which a snapshot must not hold.
    pub async fn observe(
        &mut self,
        context: &Context,
        cluster: &ValkeyCluster,
        previous: ValkeyClusterStatus,
        wants_clues: bool,
    ) -> Result<(Snapshot, Vec<Secret>)> {
        let mut blueprint = Blueprint::new(cluster, context.site.clone());
        let source = Source { context, blueprint: &blueprint };
        let workloads = (0..cluster.spec.shards)
            .map(|shard| source.find(&context.caches.workloads, blueprint.shard_name(shard)));
        let (workloads, objects, secrets) = tokio::try_join!(
            try_join_all(workloads),
            source.objects(),
            self.secrets.read(&source)
        )?;

        let mut shards: Vec<_> = (0..)
            .zip(&workloads)
            .map(|(index, workload)| source.shard(index, workload.as_deref()))
            .collect();
        if let Some(access) = &secrets.access {
            self.links
                .observe(shards.iter_mut().flat_map(|shard| &mut shard.members).collect(), access)
                .await;
        }
        let network_policies =
            if wants_clues { self.clues.attach(&source, &mut shards).await } else { Vec::new() };

        let former = previous
            .shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter_map(|member| member.last_node.as_deref());
        let names = shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter_map(Member::node_name)
            .chain(former);
        let nodes = names.filter_map(|name| {
            Some((
                name.to_owned(),
                inventory::node(&*context.caches.nodes.get(&ObjectRef::new(name))?),
            ))
        });
        let nodes = nodes.collect();

        // The default of the day of creation stays, or a new operator would upgrade Valkey unasked.
        let ours = workloads
            .iter()
            .flatten()
            .filter(|set| inventory::obstacle(&set.metadata, &blueprint).is_none());
        if let Some(image) = ours
            .filter_map(|set| inventory::annotated(&set.metadata, annotation::DEFAULT_IMAGE))
            .next()
        {
            blueprint.site.default_image = image;
        }
        let requests = Request::ALL.iter().filter_map(|&request| {
            Some((request, cluster.annotations().get(request.annotation())?.clone()))
        });
        let is_unknown = |key: &&String| {
            key.split('/').next() == Some(GROUP)
                && Request::ALL.iter().all(|request| request.annotation() != *key)
        };
        let snapshot = Snapshot {
            revision: blueprint.revision(),
            blueprint: Arc::new(blueprint),
            generation: cluster.metadata.generation.unwrap_or_default(),
            requests: requests.collect(),
            unknown_requests: cluster.annotations().keys().filter(is_unknown).cloned().collect(),
            previous,
            secrets: secrets.state,
            objects,
            shards,
            nodes,
            network_policies,
            now: Duration::ZERO,
            unix_seconds: Timestamp::now().as_second(),
            memory: Memory::default(),
        };
        Ok((snapshot, secrets.due))
    }
}

/// Reads one cluster's Kubernetes objects.
struct Source<'a> {
    context: &'a Context,
    blueprint: &'a Blueprint,
}

impl Source<'_> {
    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.blueprint.namespace)
    }

    fn cached<K: Namespaced>(&self, store: &Store<K>, name: &str) -> Option<Arc<K>> {
        store.get(&ObjectRef::new(name).within(&self.blueprint.namespace))
    }

    /// The cache lacks what was made a moment ago and what is someone else's, so a miss is checked.
    async fn find<K: Namespaced>(&self, store: &Store<K>, name: String) -> Result<Option<Arc<K>>> {
        match self.cached(store, &name) {
            Some(object) => Ok(Some(object)),
            None => Ok(call(self.api().get_opt(&name)).await?.map(Arc::new)),
        }
    }

    async fn objects(&self) -> Result<Vec<(ObjectId, ObjectState)>> {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let budget = async |shard| {
            let is_ours = |budget: Arc<_>| {
                inventory::obstacle(kube::Resource::meta(&*budget), blueprint).is_none()
            };
            let state = match workload::disruption_budget(blueprint, shard) {
                Some(wanted) => self.compare(&caches.budgets, wanted).await?,
                None if self
                    .cached(&caches.budgets, &blueprint.shard_name(shard))
                    .is_some_and(is_ours) =>
                {
                    ObjectState::Unwanted
                }
                None => ObjectState::Current,
            };
            Ok((ObjectId::Budget(shard), state))
        };
        let (client, headless, budgets) = tokio::try_join!(
            self.compare(&caches.services, network::client_service(blueprint)),
            self.compare(&caches.services, network::headless_service(blueprint)),
            try_join_all((0..blueprint.spec.shards).map(&budget)),
        )?;
        Ok([(ObjectId::ClientService, client), (ObjectId::HeadlessService, headless)]
            .into_iter()
            .chain(budgets)
            .collect())
    }

    async fn compare<K: Namespaced>(&self, store: &Store<K>, wanted: K) -> Result<ObjectState> {
        Ok(self.state(self.find(store, wanted.name_any()).await?.as_deref(), &wanted))
    }

    fn state<K: Namespaced>(&self, live: Option<&K>, wanted: &K) -> ObjectState {
        match live.map(|live| (inventory::obstacle(live.meta(), self.blueprint), live)) {
            Some((Some(obstacle), _)) => ObjectState::Obstructed(obstacle),
            Some((None, live)) if inventory::covers(&json!(live), &json!(wanted)) => {
                ObjectState::Current
            }
            _ => ObjectState::Outdated,
        }
    }

    fn shard(&self, index: u16, set: Option<&StatefulSet>) -> Shard {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let workload = set.map(|set| inventory::workload(set, blueprint)).transpose();
        let size = workload
            .iter()
            .flatten()
            .map(|workload| workload.size)
            .fold(blueprint.members_per_shard(), u8::max);
        let member = |ordinal| {
            let id = MemberId { shard: index, ordinal };
            let name = blueprint.pod_name(id);
            let pod = self.cached(&caches.pods, &name).map(|pod| inventory::pod(&pod));
            // Volumes kept from an earlier life mean nothing to a cluster that does not mount them.
            let claim = self
                .cached(&caches.claims, &blueprint.claim_name(id))
                .map(|claim| inventory::claim(&claim));
            let uses_claims = blueprint.spec.persistence.is_some()
                || workload.iter().flatten().any(|set| set.storage.is_some());
            let claim = claim.filter(|_| uses_claims);
            (ordinal < size || pod.is_some() || claim.is_some()).then_some(Member {
                id,
                name,
                pod,
                claim,
                server: Server::NotAsked,
                agent: None,
            })
        };
        Shard {
            index,
            members: (0..size.max(MemberId::ORDINALS)).filter_map(member).collect(),
            workload,
        }
    }
}
