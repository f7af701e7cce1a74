//! Makes a snapshot from the caches and from what each server and agent says.

mod autoscaling;
mod backups;
mod diagnostics;
mod given;
mod members;
mod objects;
mod referenced;
mod secrets;
mod services;

use crate::credentials::Material;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::time::SystemTime;

use anyhow::Result;
use futures::channel::mpsc::UnboundedSender;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Mutex, Semaphore};
use valkey_operator_api::{GROUP, Request, ValkeyCluster, ValkeyClusterStatus, limit};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::autoscaling::apply as apply_autoscaling;
use valkey_operator_reconcile::pass::Depth;
use valkey_operator_reconcile::snapshot::{History, Job, Shard};
use valkey_operator_reconcile::{Snapshot, inventory};
use valkey_operator_resources::keyring::Keyring;
use valkey_operator_resources::{Blueprint, OperatorConfig, annotation};

use self::members::CachedObjects;
use crate::kubernetes::{Namespaced, REQUESTS_AT_ONCE, call};
use crate::links::Links;
use crate::watches::{Caches, ClusterRef};

const _: () = assert!(MemberId::ORDINALS == limit::REPLICAS + 2);

/// The view of Kubernetes that observations are made from.
pub struct Cache {
    pub client: Client,
    pub caches: Caches,
    /// Asks for a pass.
    pub changed: UnboundedSender<ClusterRef>,
    pub operator: OperatorConfig,
    /// One cluster at a time lists events: when many are slow, so is the API server.
    diagnostics_turn: Mutex<()>,
}

impl Cache {
    pub fn new(
        client: Client,
        caches: Caches,
        changed: UnboundedSender<ClusterRef>,
        operator: OperatorConfig,
    ) -> Self {
        Self { client, caches, changed, operator, diagnostics_turn: Mutex::default() }
    }
}

#[derive(Default)]
pub struct Observer {
    pub links: Links,
    secrets: secrets::Reader,
    diagnostics: diagnostics::Diagnostics,
    optional: objects::Optional,
}

impl Observer {
    /// Also returns what the Secrets are made from, which a snapshot must not hold.
    pub async fn observe(
        &mut self,
        context: &Cache,
        cluster: &ValkeyCluster,
        previous: ValkeyClusterStatus,
        depth: Depth,
    ) -> Result<(Snapshot, Material)> {
        let mut blueprint = Blueprint::new(cluster, context.operator.clone());
        let requests = &Semaphore::new(REQUESTS_AT_ONCE);
        let amounts = Source { context, blueprint: &blueprint, requests }.autoscaled_amounts();
        apply_autoscaling(&mut blueprint.spec, &previous, amounts);
        let source = Source { context, blueprint: &blueprint, requests };
        let extent = inventory::shard_count(source.extent(), &previous);
        let stateful_sets = (0..extent).map(|shard| source.stateful_set(shard));
        let stateful_sets = try_join_all(stateful_sets).await?;
        let objects = CachedObjects {
            source: &source,
            stateful_sets: &stateful_sets,
            resource: &cluster.metadata,
        };
        let mut shards = inventory::shards(&blueprint, extent, &objects);
        let stored = secrets::Stored::read(&source).await?;
        let told = stored.node_config(&blueprint);
        let extent = valkey_operator_reconcile::extent(&blueprint, &shards, told.members);

        if let Some(access) = self.secrets.access(&blueprint, &stored)? {
            let members = shards.iter_mut().flat_map(|shard| &mut shard.members).collect();
            self.links.observe(members, &access, depth).await;
        }
        blueprint = Blueprint {
            pod_services: source.pod_services(&shards, &told.external),
            external: source.external(&shards, told.external),
            zones: source.zones(&shards, &told.zones),
            max_memory: source.max_memory(&shards, &told.max_memory),
            retained_pvcs: source.retained_pvcs(&shards),
            observed_pods: extent.pods(),
            has_copier: stored.keyring().is_some_and(Keyring::has_copier),
            ..blueprint
        };

        let source = Source { context, blueprint: &blueprint, requests };
        let members: Vec<_> = shards.iter().flat_map(|shard| &shard.members).collect();
        let (restore, requested_restore) =
            (source.restore(stored.keyring()), source.requested_restore());
        let mut jobs = source.jobs(stored.keyring(), self.links.tunnel.as_ref()).await?;
        let backups = source.backups();
        let (mut objects, material) = tokio::try_join!(
            source.objects(&shards),
            self.secrets.material(&source, stored, extent, &members, &previous)
        )?;
        let mut secrets = material.describe(&blueprint, SystemTime::now())?;
        secrets
            .certificate_problems
            .splice(..0, self.optional.observe(&source, &mut objects).await?);
        let is_job_refused = jobs.values().flatten().any(Job::is_stuck_without_pod);
        let network_policies = if depth == Depth::WithDiagnostics || is_job_refused {
            self.diagnostics.attach(&source, &mut shards, &mut jobs).await
        } else {
            self.diagnostics = Default::default();
            Vec::new()
        };

        let nodes = inventory::nodes(&shards, &previous, |name| {
            Some(inventory::node(&*context.caches.nodes.get(&ObjectRef::new(name))?))
        });

        // The default of the day of creation stays, or a new operator would upgrade Valkey unasked.
        if let Some(image) = source.first_default_image(&stateful_sets, &shards) {
            blueprint.operator.default_image = image;
        }
        let requests = Request::ALL.iter().filter_map(|&request| {
            Some((request, cluster.annotations().get(request.annotation())?.clone()))
        });
        let is_unknown = |key: &&String| {
            key.split('/').next() == Some(GROUP)
                && Request::ALL.iter().all(|request| request.annotation() != *key)
        };
        let snapshot = Snapshot {
            desired: blueprint.desired_revision(),
            blueprint: Arc::new(blueprint),
            generation: cluster.metadata.generation.unwrap_or_default(),
            requests: requests.collect(),
            unknown_requests: cluster.annotations().keys().filter(is_unknown).cloned().collect(),
            previous,
            secrets,
            objects,
            shards,
            restore,
            requested_restore,
            jobs,
            backups,
            nodes,
            network_policies,
            now: Duration::ZERO,
            unix_seconds: Timestamp::now().as_second(),
            history: History::default(),
        };
        Ok((snapshot, material))
    }
}

/// Reads one cluster's Kubernetes objects.
struct Source<'a> {
    context: &'a Cache,
    blueprint: &'a Blueprint,
    requests: &'a Semaphore,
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
        if let Some(object) = self.cached(store, &name) {
            return Ok(Some(object));
        }
        let _permit = self.requests.acquire().await?;
        // Boxed, because each of a large cluster's objects would hold it inline, and few miss.
        Ok(Box::pin(call(self.api().get_opt(&name))).await?.map(Arc::new))
    }

    /// How many shards there are, counting any that has an object left.
    fn extent(&self) -> u16 {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let has_service = |id| {
            [blueprint.external_service_name(Some(id)), blueprint.pod_service_name(id)]
                .iter()
                .any(|name| self.cached(&caches.services, name).is_some())
        };
        let has_remains = |&shard: &u16| {
            let name = blueprint.shard_name(shard);
            let mut members = (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard, ordinal });
            self.cached(&caches.stateful_sets, &name)
                .is_some_and(|set| inventory::is_labelled(&set.metadata, &blueprint.name))
                || self
                    .cached(&caches.budgets, &name)
                    .is_some_and(|budget| inventory::is_labelled(&budget.metadata, &blueprint.name))
                || members
                    .any(|id| self.pod(id).is_some() || self.pvc(id).is_some() || has_service(id))
        };
        (blueprint.spec.shards..caches.shard_bound.load(Ordering::SeqCst))
            .rfind(has_remains)
            .map_or(blueprint.spec.shards, |last| last + 1)
    }

    /// Beyond the spec's shards, a name like ours may well be someone else's.
    async fn stateful_set(&self, shard: u16) -> Result<Option<Arc<StatefulSet>>> {
        let (store, name) = (&self.context.caches.stateful_sets, self.blueprint.shard_name(shard));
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

    fn pvc(&self, member: MemberId) -> Option<Arc<PersistentVolumeClaim>> {
        self.cached(&self.context.caches.pvcs, &self.blueprint.pvc_name(member))
    }

    /// Pods have it too, for the moment in which a StatefulSet is replaced.
    fn first_default_image(
        &self,
        stateful_sets: &[Option<Arc<StatefulSet>>],
        shards: &[Shard],
    ) -> Option<String> {
        let noted =
            |metadata: &ObjectMeta| inventory::annotated(metadata, annotation::DEFAULT_IMAGE);
        let mut ours = stateful_sets
            .iter()
            .flatten()
            .filter(|set| inventory::name_conflict(&set.metadata, self.blueprint).is_none());
        let mut staying = shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter(|member| !member.is_terminating());
        ours.find_map(|set| noted(set.spec.as_ref()?.template.metadata.as_ref()?))
            .or_else(|| staying.find_map(|member| noted(&self.pod(member.id)?.metadata)))
    }
}
