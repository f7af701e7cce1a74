//! Which Services a cluster is to have, and the addresses that they have got.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::ObjectRef;
use valkey_operator_api::Announce;
use valkey_operator_contract::{AgentStatus, External, MemberId};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Member, ObjectId, Shard};
use valkey_operator_resources::{PodService, extra_services, network};

use super::Source;

impl Source<'_> {
    /// Each that may exist, and how it is to be if it is wanted.
    pub(super) fn services(&self, shards: &[Shard]) -> Vec<(ObjectId, Option<Service>)> {
        let blueprint = self.blueprint;
        let mut services = BTreeMap::from([
            (ObjectId::ClientService, Some(network::client_service(blueprint))),
            (ObjectId::HeadlessService, Some(network::headless_service(blueprint))),
            (
                ObjectId::ReadService,
                blueprint.is_replication_mode().then(|| network::read_service(blueprint)),
            ),
            (ObjectId::SentinelService, network::sentinel_service(blueprint)),
            (ObjectId::ExternalService(None), None),
        ]);
        for shard in shards {
            for member in
                (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard: shard.index, ordinal })
            {
                services.insert(ObjectId::ExternalService(Some(member)), None);
                services.insert(ObjectId::PodService(member), None);
            }
        }
        services.extend(self.exposed(shards).into_iter().map(|member| {
            (ObjectId::ExternalService(member), network::external_service(blueprint, member))
        }));
        // Clients that came before `tls` or `externalAccess` was set know no other address.
        let is_wanted = |member: &&Member| {
            blueprint.announce() == Some(Announce::ServiceIp)
                || (blueprint.spec.announce.is_none() && self.pod_service(member).is_some())
        };
        services.extend(self.addressable(shards).filter(is_wanted).map(|member| {
            (ObjectId::PodService(member.id), Some(network::pod_service(blueprint, member.id)))
        }));
        // An invalid entry is neither applied nor removed.
        services.extend((0..).take(blueprint.spec.extra_services.len()).filter_map(|index: u8| {
            let service = extra_services::service(blueprint, index.into())?;
            Some((ObjectId::ExtraService(index), Some(service)))
        }));
        services.into_iter().collect()
    }

    /// By pod name. An agent of the first release would announce its Service at once, so it learns of it later.
    pub(super) fn pod_services(
        &self,
        shards: &[Shard],
        told: &BTreeMap<String, External>,
    ) -> BTreeMap<String, PodService> {
        let now = Timestamp::now().as_second();
        let each = |member: &Member| {
            let service = self.pod_service(member)?;
            let is_early = service.announced_from.is_some_and(|time| now < time)
                && member.agent.as_ref().is_some_and(AgentStatus::is_of_first_release)
                && !told.contains_key(&member.name);
            (!is_early).then(|| (member.name.clone(), service))
        };
        self.addressable(shards).filter_map(each).collect()
    }

    fn pod_service(&self, member: &Member) -> Option<PodService> {
        let service = |name: &str| self.cached(&self.context.caches.services, name);
        let own = service(&self.blueprint.pod_service_name(member.id))
            .filter(|it| self.is_ours(&**it))?;
        inventory::pod_service(&own, service(&self.blueprint.name).as_deref())
    }

    /// The members that have a pod, or are about to.
    fn addressable<'a>(&self, shards: &'a [Shard]) -> impl Iterator<Item = &'a Member> {
        let size = self.blueprint.members_per_shard();
        shards.iter().flat_map(move |shard| {
            let is_expected = move |member: &Member| shard.wanted && member.id.ordinal < size;
            shard.members.iter().filter(move |member| member.pod.is_some() || is_expected(member))
        })
    }

    /// Who is to have an external Service.
    fn exposed(&self, shards: &[Shard]) -> Vec<Option<MemberId>> {
        match self.blueprint.external_access() {
            None => Vec::new(),
            Some(_) if self.blueprint.is_replication_mode() => vec![None],
            Some(_) => self.addressable(shards).map(|member| Some(member.id)).collect(),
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
                !blueprint.is_replication_mode(),
            );
            Some((key.clone(), address.or_else(|| last.remove(&key).filter(|_| node.is_none()))?))
        };
        self.exposed(shards).into_iter().filter_map(each).collect()
    }
}
