//! What a cluster's Secrets take from its pods and claims.

use std::collections::BTreeMap;

use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Member, Shard};

use super::Source;

/// Each is written into every Secret, and any one of them keeps those.
const MOST_OWNERS: usize = 16;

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

    /// Those that this resource does not mount too: a later one may.
    pub(super) fn retained_claims(&self, shards: &[Shard]) -> BTreeMap<String, String> {
        let places = (0..MemberId::ORDINALS).flat_map(|ordinal| {
            shards.iter().map(move |shard| MemberId { shard: shard.index, ordinal })
        });
        let each = |id| {
            let claim = inventory::claim(&*self.claim(id)?, self.blueprint);
            let is_retained = !(claim.owned || claim.retired || claim.terminating);
            is_retained.then(|| (self.blueprint.claim_name(id), claim.uid))
        };
        places.filter_map(each).take(MOST_OWNERS).collect()
    }
}
