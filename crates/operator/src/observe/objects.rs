//! Compares Services, budgets and the like with what the spec asks for.

use crate::kubernetes::object_state;
use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Resource, ResourceExt};
use valkey_operator_contract::{External, MemberId};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Member, ObjectId, ObjectState, Shard};
use valkey_operator_resources::foreign::Certificate;
use valkey_operator_resources::{certificate, exporter, network, policy, workload};

use super::Source;
use crate::kubernetes::{Namespaced, call};

pub type States = Vec<(ObjectId, ObjectState)>;

/// The objects of other projects' kinds, which are asked for only while there may be one.
#[derive(Default)]
pub struct Optional {
    lacks_certificate: bool,
    lacks_monitor: bool,
}

impl Optional {
    /// Adds their states, and returns why cert-manager has issued nothing.
    pub(super) async fn observe(
        &mut self,
        source: &Source<'_>,
        states: &mut States,
    ) -> Result<Option<String>> {
        let (certificate, monitor) =
            (certificate::certificate(source.blueprint), exporter::monitor(source.blueprint));
        if monitor.is_some() || !self.lacks_monitor {
            let (state, _) = source.compare_foreign(monitor).await?;
            self.lacks_monitor = state.is_none();
            states.extend(state.map(|state| (ObjectId::Monitor, state)));
        }
        let is_wanted = certificate.is_some();
        if !is_wanted && self.lacks_certificate {
            return Ok(None);
        }
        let (state, live) = source.compare_foreign(certificate).await?;
        self.lacks_certificate = state.is_none();
        states.extend(state.map(|state| (ObjectId::Certificate, state)));
        Ok(match state {
            None if is_wanted => Some("spec.tls.issuerRef needs cert-manager, and its CRD certificates.cert-manager.io is not installed".to_owned()),
            _ => live.as_ref().and_then(Certificate::complaint).map(|why| format!("cert-manager says of Certificate {}: {why}", source.blueprint.name)),
        })
    }
}

impl Source<'_> {
    pub(super) async fn objects(&self, shards: &[Shard]) -> Result<States> {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let exposed = self.exposed(shards);
        let external = |member| {
            network::external_service(blueprint, member).filter(|_| exposed.contains(&member))
        };
        let members = shards.iter().flat_map(|shard| {
            (0..MemberId::ORDINALS).map(|ordinal| Some(MemberId { shard: shard.index, ordinal }))
        });
        let services = [
            (ObjectId::ClientService, Some(network::client_service(blueprint))),
            (ObjectId::HeadlessService, Some(network::headless_service(blueprint))),
            (
                ObjectId::ReadService,
                blueprint.is_replication_mode().then(|| network::read_service(blueprint)),
            ),
        ];
        let services = services.into_iter().chain(
            [None]
                .into_iter()
                .chain(members)
                .map(|member| (ObjectId::ExternalService(member), external(member))),
        );
        let budget = |shard: &Shard| {
            workload::disruption_budget(blueprint, shard.index)
                .filter(|_| shard.wanted || !matches!(shard.stateful_set, Ok(None)))
        };
        let (services, budgets, policy, job_policy) = tokio::try_join!(
            try_join_all(services.map(|(id, wanted)| self.compare(&caches.services, id, wanted))),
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
        )?;
        Ok(services.into_iter().chain(budgets).chain([policy, job_policy]).flatten().collect())
    }

    /// Who is to have an external Service.
    fn exposed(&self, shards: &[Shard]) -> Vec<Option<MemberId>> {
        let needs_one = |shard: &Shard, member: &Member| {
            member.pod.is_some()
                || (shard.wanted && member.id.ordinal < self.blueprint.members_per_shard())
        };
        match self.blueprint.external_access() {
            None => Vec::new(),
            Some(_) if self.blueprint.is_replication_mode() => vec![None],
            Some(_) => shards
                .iter()
                .flat_map(|shard| {
                    shard.members.iter().filter(move |member| needs_one(shard, member))
                })
                .map(|member| Some(member.id))
                .collect(),
        }
    }

    /// A member keeps its last address while it is on no node.
    pub(super) fn external(
        &self,
        shards: &[Shard],
        mut last: BTreeMap<String, External>,
    ) -> BTreeMap<String, External> {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let domain =
            blueprint.spec.external_access.as_ref().and_then(|wanted| wanted.domain.as_ref());
        let each = |id: Option<MemberId>| {
            let key = blueprint.external_key(id);
            let service = self.cached(&caches.services, &blueprint.external_service_name(id))?;
            // Any node leads to the primary, so the address need not move with it.
            let mut members = shards
                .iter()
                .flat_map(|shard| &shard.members)
                .filter(|member| id.is_none_or(|id| member.id == id));
            let node = members.find_map(|member| {
                caches
                    .nodes
                    .get(&ObjectRef::new(member.node_name()?))
                    .filter(|node| id.is_some() || inventory::node(node).ready)
            });
            let address = inventory::external(
                &service,
                node.as_deref(),
                domain.map(|domain| format!("{key}.{domain}")),
            );
            Some((key.clone(), address.or_else(|| last.remove(&key).filter(|_| node.is_none()))?))
        };
        self.exposed(shards).into_iter().filter_map(each).collect()
    }

    /// For a kind that may not exist, and so is not watched. Also returns the live object.
    async fn compare_foreign<K: Namespaced>(
        &self,
        wanted: Option<K>,
    ) -> Result<(Option<ObjectState>, Option<K>)> {
        let live = call(self.api::<K>().get_opt(&self.blueprint.name)).await?;
        let Some(wanted) = wanted else {
            return Ok((
                live.filter(|live| self.is_ours(live)).map(|_| ObjectState::Unwanted),
                None,
            ));
        };
        let definitions = Api::<CustomResourceDefinition>::all(self.context.client.clone());
        let exists = live.is_some()
            || call(definitions.get_metadata_opt(&format!("{}.{}", K::plural(&()), K::group(&()))))
                .await?
                .is_some();
        Ok((exists.then(|| object_state(self.blueprint, live.as_ref(), &wanted)), live))
    }

    /// Nothing for an object that is neither wanted nor there.
    async fn compare<K: Namespaced>(
        &self,
        store: &Store<K>,
        id: ObjectId,
        wanted: Option<K>,
    ) -> Result<Option<(ObjectId, ObjectState)>> {
        Ok(match wanted {
            Some(wanted) => Some((
                id,
                object_state(
                    self.blueprint,
                    self.find(store, wanted.name_any()).await?.as_deref(),
                    &wanted,
                ),
            )),
            None => self
                .cached(store, &id.name(self.blueprint))
                .filter(|live| self.is_ours(&**live))
                .map(|_| (id, ObjectState::Unwanted)),
        })
    }

    fn is_ours(&self, object: &impl Resource) -> bool {
        inventory::name_conflict(object.meta(), self.blueprint).is_none()
    }
}
