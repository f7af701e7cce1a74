//! What exists of the amounts that `spec.autoscaling` may have raised.

use anyhow::Result;
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::autoscaling::Observed;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{ObjectId, ObjectState};
use valkey_operator_resources::replicas::valkey_replicas;

use super::Source;

impl Source<'_> {
    pub(super) fn autoscaled_amounts(&self) -> Observed {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let mut observed = Observed::default();
        if blueprint.spec.autoscaling.is_none() {
            return observed;
        }
        for shard in 0..self.extent() {
            let set = self.cached(&caches.stateful_sets, &blueprint.shard_name(shard));
            let pvcs =
                (0..MemberId::ORDINALS).filter_map(|ordinal| self.pvc(MemberId { shard, ordinal }));
            let largest = pvcs
                .map(|pvc| inventory::pvc(&pvc, blueprint))
                .filter(|pvc| {
                    blueprint.spec.persistence.is_some() && !pvc.retired && !pvc.terminating
                })
                .map(|pvc| pvc.request.bytes)
                .max();
            if largest.is_some() || set.is_some_and(|set| self.is_ours(&*set)) {
                observed.shards = shard + 1;
            }
            observed.volume_bytes = observed.volume_bytes.max(largest.unwrap_or_default());
        }
        let target =
            self.cached(&caches.replicas, &blueprint.name).filter(|it| self.is_ours(&**it));
        Observed { requested_replicas: target.map(|it| it.spec.replicas), ..observed }
    }

    pub(super) async fn valkey_replicas(&self) -> Result<Option<(ObjectId, ObjectState)>> {
        let store = &self.context.caches.replicas;
        let live = self.cached(store, &self.blueprint.name);
        let wanted = valkey_replicas(self.blueprint, live.as_deref());
        self.compare(store, ObjectId::ValkeyReplicas, wanted).await
    }
}
