//! Makes a snapshot from the caches and from what each server and agent says.

mod backups;
mod clues;
mod given;
mod members;
mod objects;
mod referenced;
mod secrets;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use futures::channel::mpsc::UnboundedSender;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, ResourceExt};
use valkey_operator_api::{
    GROUP, Request, ValkeyCluster, ValkeyClusterStatus, condition, limit, reason,
};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::{Member, Server, Shard};
use valkey_operator_reconcile::{Layout, Memory, Snapshot, inventory, members_to_announce};
use valkey_operator_resources::secrets::Extent;
use valkey_operator_resources::{Blueprint, Site, annotation};

pub use self::secrets::Due;
use crate::kubernetes::{Namespaced, call};
use crate::links::Links;
use crate::watches::{Caches, ClusterRef};

const _: () = assert!(MemberId::ORDINALS == limit::REPLICAS + 2);

/// The view of Kubernetes that observations are made from.
pub struct Cache {
    pub client: Client,
    pub caches: Caches,
    /// Asks for a pass.
    pub changed: UnboundedSender<ClusterRef>,
    pub site: Site,
    /// One cluster at a time lists events: when many are slow, so is the API server.
    pub clue_turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Observer {
    pub links: Links,
    secrets: secrets::Reader,
    clues: clues::Clues,
    optional: objects::Optional,
}

impl Observer {
    /// Also returns the Secrets that are due to be written, which a snapshot must not hold.
    pub async fn observe(
        &mut self,
        context: &Cache,
        cluster: &ValkeyCluster,
        previous: ValkeyClusterStatus,
        wants_clues: bool,
    ) -> Result<(Snapshot, Due)> {
        let mut blueprint = Blueprint::new(cluster, context.site.clone());
        let source = Source { context, blueprint: &blueprint };
        let extent = source.extent();
        let workloads = (0..extent).map(|shard| source.workload(shard));
        let workloads = try_join_all(workloads).await?;
        let in_use = workloads.iter().rposition(Option::is_some).map_or(0, |last| last as u16 + 1);

        let mut shards: Vec<_> = (0..)
            .zip(&workloads)
            .map(|(index, workload)| source.shard(index, workload.as_deref(), &cluster.metadata))
            .collect();
        let stored = secrets::Stored::read(&source).await?;
        let told = stored.node_config(&blueprint);
        let extent = Extent {
            shards: in_use.max(cluster.spec.shards),
            solo: shards.len() == 1 && shards[0].is_solo(&blueprint),
            members: members_to_announce(&blueprint, &shards, told.members),
        };

        if let Some(access) = self.secrets.access(&blueprint, &stored)? {
            self.links
                .observe(shards.iter_mut().flat_map(|shard| &mut shard.members).collect(), &access)
                .await;
        }
        (blueprint.external, blueprint.max_memory, blueprint.retained_claims) = (
            source.external(&shards, told.external),
            source.max_memory(&shards, &told.max_memory),
            source.retained_claims(&shards),
        );

        let source = Source { context, blueprint: &blueprint };
        let members: Vec<_> = shards.iter().flat_map(|shard| &shard.members).collect();
        let rotate = cluster
            .annotations()
            .get(Request::Rotate.annotation())
            .map(|value| value.trim().to_owned());
        let restore = if stored.is_restoring() { Some(source.restoration().await?) } else { None };
        let has_past = |member: &&Member| {
            member.pod.as_ref().is_some_and(|pod| !pod.terminating)
                || member
                    .claim
                    .as_ref()
                    .is_some_and(|claim| claim.bound && !claim.terminating && !claim.retired)
        };
        // Status remembers an unfinished restore if the keyring is lost.
        let was_restoring = previous
            .conditions
            .iter()
            .any(|found| found.type_ == condition::AVAILABLE && found.reason == reason::RESTORING);
        // A claim that a backup tool restores may be bound only once it has a pod.
        let may_have_past = |member: &&Member| {
            has_past(member)
                || member.claim.as_ref().is_some_and(|claim| !claim.terminating && !claim.retired)
        };
        let asked = secrets::Asked {
            may_have_data: members.iter().any(may_have_past),
            request: rotate,
            restored: restore.as_ref().and_then(|restore| restore.outcome(&members)).cloned(),
            begins_restore: was_restoring
                || (blueprint.spec.bootstrap.is_some() && !members.iter().any(has_past)),
        };
        let backups = source.backups();
        let (mut objects, (mut secrets, due)) = tokio::try_join!(
            source.objects(&shards),
            self.secrets.plan(&source, &stored, &members, extent, asked)
        )?;
        secrets
            .certificate_problems
            .splice(..0, self.optional.observe(&source, &mut objects).await?);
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
        if let Some(image) = source.first_default_image(&workloads, &shards) {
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
            edition: blueprint.edition(),
            blueprint: Arc::new(blueprint),
            generation: cluster.metadata.generation.unwrap_or_default(),
            requests: requests.collect(),
            unknown_requests: cluster.annotations().keys().filter(is_unknown).cloned().collect(),
            previous,
            secrets,
            objects,
            shards,
            restore,
            backups,
            nodes,
            network_policies,
            now: Duration::ZERO,
            unix_seconds: Timestamp::now().as_second(),
            memory: Memory::default(),
            layout: Layout::default(),
        };
        Ok((snapshot, due))
    }
}

/// Reads one cluster's Kubernetes objects.
struct Source<'a> {
    context: &'a Cache,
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

    /// How many shards there are, counting any that has an object left.
    fn extent(&self) -> u16 {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let is_exposed = |id| {
            self.cached(&caches.services, &blueprint.external_service_name(Some(id))).is_some()
        };
        let has_remains = |&shard: &u16| {
            let name = blueprint.shard_name(shard);
            let mut members = (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard, ordinal });
            self.cached(&caches.workloads, &name)
                .is_some_and(|set| inventory::is_labelled(&set.metadata, &blueprint.name))
                || self
                    .cached(&caches.budgets, &name)
                    .is_some_and(|budget| inventory::is_labelled(&budget.metadata, &blueprint.name))
                || members
                    .any(|id| self.pod(id).is_some() || self.claim(id).is_some() || is_exposed(id))
        };
        (blueprint.spec.shards..caches.shard_bound.load(Ordering::SeqCst))
            .rfind(has_remains)
            .map_or(blueprint.spec.shards, |last| last + 1)
    }

    /// Beyond the spec's shards, a name like ours may well be someone else's.
    async fn workload(&self, shard: u16) -> Result<Option<Arc<StatefulSet>>> {
        let (store, name) = (&self.context.caches.workloads, self.blueprint.shard_name(shard));
        match shard < self.blueprint.spec.shards {
            true => self.find(store, name).await,
            false => Ok(self
                .cached(store, &name)
                .filter(|set| inventory::is_labelled(&set.metadata, &self.blueprint.name))),
        }
    }

    fn pod(&self, member: MemberId) -> Option<Arc<Pod>> {
        self.cached(&self.context.caches.pods, &self.blueprint.pod_name(member))
    }

    fn claim(&self, member: MemberId) -> Option<Arc<PersistentVolumeClaim>> {
        self.cached(&self.context.caches.claims, &self.blueprint.claim_name(member))
    }

    /// Pods have it too, for the moment in which a StatefulSet is replaced.
    fn first_default_image(
        &self,
        workloads: &[Option<Arc<StatefulSet>>],
        shards: &[Shard],
    ) -> Option<String> {
        let noted =
            |metadata: &ObjectMeta| inventory::annotated(metadata, annotation::DEFAULT_IMAGE);
        let mut ours = workloads
            .iter()
            .flatten()
            .filter(|set| inventory::obstacle(&set.metadata, self.blueprint).is_none());
        let mut staying = shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter(|member| !member.is_terminating());
        ours.find_map(|set| noted(set.spec.as_ref()?.template.metadata.as_ref()?))
            .or_else(|| staying.find_map(|member| noted(&self.pod(member.id)?.metadata)))
    }

    fn shard(&self, index: u16, set: Option<&StatefulSet>, resource: &ObjectMeta) -> Shard {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let workload = set.map(|set| inventory::workload(set, blueprint)).transpose();
        let wanted = index < blueprint.spec.shards;
        let regular = if wanted { blueprint.members_per_shard() } else { 0 };
        let size = workload.iter().flatten().map(|workload| workload.size).fold(regular, u8::max);
        // Volumes kept from an earlier life mean nothing to a cluster that does not mount them.
        let uses_claims = blueprint.spec.persistence.is_some()
            || workload.iter().flatten().any(|set| set.storage.is_some());
        let member = |ordinal| {
            let id = MemberId { shard: index, ordinal };
            let pod = self.pod(id).map(|pod| members::describe(&pod, set, resource));
            let claim = self
                .claim(id)
                .filter(|_| uses_claims || pod.as_ref().is_some_and(|pod| pod.mounts_claim));
            (ordinal < size || pod.is_some() || claim.is_some()).then(|| Member {
                id,
                name: blueprint.pod_name(id),
                pod,
                claim: claim.map(|claim| inventory::claim(&claim, blueprint)),
                server: Server::NotAsked,
                agent: None,
            })
        };
        Shard {
            index,
            wanted,
            budget_spent: self
                .cached(&caches.budgets, &blueprint.shard_name(index))
                .is_some_and(|budget| inventory::is_spent(&budget)),
            register: self
                .cached(&caches.services, &blueprint.name)
                .filter(|service| {
                    index == 0
                        && blueprint.is_standalone()
                        && inventory::obstacle(&service.metadata, blueprint).is_none()
                })
                .map(|service| inventory::register(&service)),
            members: (0..size.max(MemberId::ORDINALS)).filter_map(member).collect(),
            workload,
        }
    }
}
