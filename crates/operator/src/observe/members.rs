//! Pods and PVCs, which can outlive their resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::runtime::reflector::ObjectRef;
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{self, ClientService, Member, NameConflict, Pvc, Shard};

use super::Source;

/// Each is written into every Secret, and any one of them keeps those.
const MOST_OWNERS: usize = 16;

pub struct CachedObjects<'a> {
    pub(super) source: &'a Source<'a>,
    /// By shard.
    pub stateful_sets: &'a [Option<Arc<StatefulSet>>],
    pub resource: &'a ObjectMeta,
}

impl inventory::Objects for CachedObjects<'_> {
    fn stateful_set(&self, shard: u16) -> Result<Option<snapshot::StatefulSet>, NameConflict> {
        let set = self.stateful_sets[usize::from(shard)].as_ref();
        set.map(|set| inventory::stateful_set(set, self.source.blueprint)).transpose()
    }

    fn pod(&self, member: MemberId) -> Option<snapshot::Pod> {
        let set = self.stateful_sets[usize::from(member.shard)].as_deref();
        Some(describe(&*self.source.pod(member)?, set, self.resource))
    }

    fn pvc(&self, member: MemberId) -> Option<Pvc> {
        Some(inventory::pvc(&*self.source.pvc(member)?, self.source.blueprint))
    }

    fn is_budget_spent(&self, shard: u16) -> bool {
        let Source { context, blueprint, .. } = self.source;
        let budget = self.source.cached(&context.caches.budgets, &blueprint.shard_name(shard));
        budget.is_some_and(|budget| inventory::is_spent(&budget))
    }

    fn client_service(&self) -> Option<ClientService> {
        let Source { context, blueprint, .. } = self.source;
        let service = self.source.cached(&context.caches.services, &blueprint.name)?;
        inventory::name_conflict(&service.metadata, blueprint)
            .is_none()
            .then(|| inventory::client_service(&service))
    }
}

fn describe(pod: &Pod, set: Option<&StatefulSet>, resource: &ObjectMeta) -> snapshot::Pod {
    let has_other_owner = |object: &ObjectMeta, uid: Option<&String>| {
        let mut owners = object.owner_references.iter().flatten();
        owners.any(|owner| owner.controller == Some(true) && Some(&owner.uid) != uid)
    };

    let has_lost_its_owner =
        has_other_owner(&pod.metadata, set.and_then(|set| set.metadata.uid.as_ref()));
    // It would answer to the credentials that this resource has adopted, and pass for its primary.
    let is_of_deleted_resource = pod.metadata.creation_timestamp <= resource.creation_timestamp
        && (has_lost_its_owner
            || set.is_some_and(|set| has_other_owner(&set.metadata, resource.uid.as_ref())));
    let pod = inventory::pod(pod);
    snapshot::Pod { ip: pod.ip.filter(|_| !is_of_deleted_resource), ..pod }
}

impl Source<'_> {
    /// A member keeps its last value while it has no pod, so that the next one starts with it.
    pub(super) fn max_memory(
        &self,
        shards: &[Shard],
        last: &BTreeMap<String, u64>,
    ) -> BTreeMap<String, u64> {
        let each = |member: &Member| {
            let bytes = match &member.pod {
                Some(pod) => self.blueprint.max_memory_for(pod.memory_limit?)?,
                None => *last.get(&member.name)?,
            };
            Some((member.name.clone(), bytes))
        };
        shards.iter().flat_map(|shard| &shard.members).filter_map(each).collect()
    }

    /// Likewise, because the next pod most often lands in the same zone.
    pub(super) fn zones(
        &self,
        shards: &[Shard],
        last: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let each = |member: &Member| {
            let node = member
                .node_name()
                .and_then(|name| self.context.caches.nodes.get(&ObjectRef::new(name)));
            let zone = match node {
                Some(node) => inventory::node(&node).zone?,
                None => last.get(&member.name)?.clone(),
            };
            Some((member.name.clone(), zone))
        };
        shards.iter().flat_map(|shard| &shard.members).filter_map(each).collect()
    }

    /// Those that this resource does not mount too: a later one may.
    pub(super) fn retained_pvcs(&self, shards: &[Shard]) -> BTreeMap<String, String> {
        let places = (0..MemberId::ORDINALS).flat_map(|ordinal| {
            shards.iter().map(move |shard| MemberId { shard: shard.index, ordinal })
        });
        let each = |id| {
            let pvc = inventory::pvc(&*self.pvc(id)?, self.blueprint);
            let is_retained = !(pvc.owned || pvc.retired || pvc.terminating);
            is_retained.then(|| (self.blueprint.pvc_name(id), pvc.uid))
        };
        places.filter_map(each).take(MOST_OWNERS).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn metadata(uid: &str, owner: &str, second: u8) -> Value {
        let owner =
            json!({"apiVersion": "", "kind": "", "name": "", "uid": owner, "controller": true});
        json!({"uid": uid, "ownerReferences": [owner], "creationTimestamp": format!("2026-01-01T00:00:0{second}Z")})
    }

    #[test]
    fn a_deleted_resources_pod_is_not_asked() {
        let resource = from_value(metadata("new", "", 5)).unwrap();
        let is_asked = |created, set_owner: Option<&str>| {
            let pod = json!({"metadata": metadata("pod", "set", created), "status": {"podIP": "10.0.0.1"}});
            let set = set_owner
                .map(|owner| from_value(json!({"metadata": metadata("set", owner, 0)})).unwrap());
            describe(&from_value(pod).unwrap(), set.as_ref(), &resource).ip.is_some()
        };
        assert!(!is_asked(1, None) && !is_asked(1, Some("old")));
        assert!(is_asked(1, Some("new")), "it was orphaned and adopted");
        assert!(is_asked(9, None), "its StatefulSet was deleted, and it may have to hand over");
    }
}
