//! Compares Services, budgets and the like with what the spec asks for.

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::runtime::reflector::Store;
use kube::{Api, Resource, ResourceExt};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{ObjectId, ObjectState, PatchedObject, Shard};
use valkey_operator_resources::foreign::Certificate;
use valkey_operator_resources::user_metadata::recorded;
use valkey_operator_resources::{certificate, exporter, extra_services, policy, workload};

use super::Source;
use crate::added_metadata::AddedMetadata;
use crate::kubernetes::{Namespaced, call, object_state};

pub type States = Vec<(ObjectId, ObjectState)>;

/// The objects that few clusters have.
#[derive(Default)]
pub struct Optional {
    /// No cache finds those by name, so they are searched for only while there may be one.
    lacks_extra_services: bool,
}

impl Optional {
    /// Adds their states, and returns why cert-manager has issued nothing.
    pub(super) async fn observe(
        &mut self,
        source: &Source<'_>,
        states: &mut States,
    ) -> Result<Option<String>> {
        states.extend(self.former_services(source));
        let (blueprint, caches) = (source.blueprint, &source.context.caches);
        let (state, _) =
            source.compare_foreign(&caches.monitors, exporter::monitor(blueprint)).await?;
        states.extend(state.map(|state| (ObjectId::Monitor, state)));
        let certificate = certificate::certificate(blueprint);
        let is_wanted = certificate.is_some();
        let (state, live) = source.compare_foreign(&caches.certificates, certificate).await?;
        states.extend(state.map(|state| (ObjectId::Certificate, state)));
        Ok(match state {
            None if is_wanted => Some("spec.tls.issuerRef needs cert-manager, and its CRD certificates.cert-manager.io is not installed".to_owned()),
            _ => live.as_deref().and_then(Certificate::complaint).map(|why| format!("cert-manager says of Certificate {}: {why}", source.blueprint.name)),
        })
    }

    fn former_services(&mut self, source: &Source<'_>) -> Option<(ObjectId, ObjectState)> {
        let (blueprint, services) = (source.blueprint, &source.context.caches.services);
        let wants_none = blueprint.spec.extra_services.is_empty();
        let has_former = !(wants_none && self.lacks_extra_services)
            && services.find(|service| extra_services::is_former(blueprint, service)).is_some();
        self.lacks_extra_services = wants_none && !has_former;
        has_former.then_some((ObjectId::FormerServices, ObjectState::Unwanted))
    }
}

impl Source<'_> {
    pub(super) async fn objects(&self, shards: &[Shard]) -> Result<States> {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let services = self.services(shards);
        let budget = |shard: &Shard| {
            workload::disruption_budget(blueprint, shard.index)
                .filter(|_| shard.wanted || !matches!(shard.stateful_set, Ok(None)))
        };
        let (services, budgets, policy, job_policy, replicas) = tokio::try_join!(
            try_join_all(services.into_iter().map(|(id, wanted)| self.compare(
                &caches.services,
                id,
                wanted
            ))),
            try_join_all(shards.iter().map(|shard| self.compare(
                &caches.budgets,
                ObjectId::Budget(shard.index),
                budget(shard)
            ))),
            self.compare(
                &caches.policies,
                ObjectId::NetworkPolicy,
                policy::network_policy(blueprint)
            ),
            self.compare(&caches.policies, ObjectId::JobPolicy, policy::job_policy(blueprint)),
            self.valkey_replicas(),
        )?;
        let applied =
            services.into_iter().chain(budgets).chain([policy, job_policy, replicas]).flatten();
        Ok(applied.chain(self.with_old_metadata(shards)).collect())
    }

    fn with_old_metadata(&self, shards: &[Shard]) -> States {
        let added = AddedMetadata::new(self.blueprint, &self.context.caches);
        let ours = shards.iter().filter(|shard| shard.stateful_set.is_ok());
        let members = ours.clone().flat_map(|shard| &shard.members);
        ours.map(|shard| PatchedObject::StatefulSet(shard.index))
            .chain(members.flat_map(|it| [PatchedObject::Pod(it.id), PatchedObject::Pvc(it.id)]))
            .chain([PatchedObject::Secrets])
            .filter(|&object| !added.patches(object).is_empty())
            .map(|object| (ObjectId::MetadataOf(object), ObjectState::Outdated))
            .collect()
    }

    /// A live object may have more than was asked for, so only the record shows that metadata was taken out.
    fn state_of<K: Namespaced>(&self, live: Option<&K>, wanted: &K) -> ObjectState {
        let has_other_record = |live: &K| recorded(live.meta()) != recorded(wanted.meta());
        match object_state(self.blueprint, live, wanted) {
            ObjectState::Current if live.is_some_and(has_other_record) => ObjectState::Outdated,
            state => state,
        }
    }

    /// For a kind that may not exist. Also returns the live object.
    async fn compare_foreign<K: Namespaced>(
        &self,
        store: &Store<K>,
        wanted: Option<K>,
    ) -> Result<(Option<ObjectState>, Option<Arc<K>>)> {
        let name = &self.blueprint.name;
        let Some(wanted) = wanted else { return Ok((self.state_if_left(store, name), None)) };
        let live = self.find(store, name.clone()).await?;
        let definitions = Api::<CustomResourceDefinition>::all(self.context.client.clone());
        let exists = live.is_some()
            || call(definitions.get_metadata_opt(&format!("{}.{}", K::plural(&()), K::group(&()))))
                .await?
                .is_some();
        Ok((exists.then(|| self.state_of(live.as_deref(), &wanted)), live))
    }

    /// Nothing for an object that is neither wanted nor there.
    pub(super) async fn compare<K: Namespaced>(
        &self,
        store: &Store<K>,
        id: ObjectId,
        wanted: Option<K>,
    ) -> Result<Option<(ObjectId, ObjectState)>> {
        Ok(match wanted {
            Some(wanted) => Some((
                id,
                self.state_of(self.find(store, wanted.name_any()).await?.as_deref(), &wanted),
            )),
            None => self.state_if_left(store, &id.name(self.blueprint)).map(|state| (id, state)),
        })
    }

    /// For an object that the spec does not ask for.
    fn state_if_left<K: Namespaced>(&self, store: &Store<K>, name: &str) -> Option<ObjectState> {
        self.cached(store, name).filter(|live| self.is_ours(&**live)).map(|_| ObjectState::Unwanted)
    }

    pub(super) fn is_ours(&self, object: &impl Resource) -> bool {
        inventory::name_conflict(object.meta(), self.blueprint).is_none()
    }
}
