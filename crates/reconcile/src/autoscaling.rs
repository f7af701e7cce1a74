//! The amounts that `spec.autoscaling` puts in the place of the spec's.
//!
//! They are worked out before a cluster is observed, so every stage sees an ordinary spec. Growth is
//! decided later, and reaches the next reconcile through status.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use valkey_operator_api::{ValkeyClusterSpec, ValkeyClusterStatus};
use valkey_operator_resources::bytes;

/// What exists already. It counts too, so that a lost status never takes a shard away.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// Those up to the last that has a StatefulSet, or a PVC that may be used again.
    pub shards: u16,
    /// The most that one of those PVCs asks for.
    pub volume_bytes: u64,
    /// `spec.replicas` of the ValkeyReplicas.
    pub requested_replicas: Option<i32>,
}

pub fn apply(spec: &mut ValkeyClusterSpec, status: &ValkeyClusterStatus, observed: Observed) {
    let Some(bounds) = spec.autoscaling.clone() else { return };
    let decided = status.autoscaling.clone().unwrap_or_default();
    if let Some(bounds) = bounds.shards {
        let grown = decided.shards.unwrap_or_default().max(observed.shards);
        spec.shards = grown.min(bounds.max).max(spec.shards);
    }
    if let Some(bounds) = bounds.replicas {
        // The request is for the load of the shards that serve, and those change while slots move.
        let serving = status.shard_count.filter(|&count| count > 0).unwrap_or(spec.shards.max(1));
        let each = |total: i32| total.max(0).unsigned_abs().div_ceil(serving.into());
        let requested =
            observed.requested_replicas.map(|it| each(it).try_into().unwrap_or(u8::MAX));
        let kept = decided.replicas.filter(|_| status.slots_to_move.is_some());
        let wanted = kept.or(requested).or(decided.replicas).unwrap_or_default();
        spec.replicas = wanted.min(bounds.max).max(spec.replicas);
    }
    if let Some((bounds, persistence)) = bounds.volumes.zip(spec.persistence.as_mut()) {
        let size = |quantity: &Quantity| bytes(&quantity.0).unwrap_or_default();
        let grown = decided.volume_size.as_ref().map_or(0, size).max(observed.volume_bytes);
        let wanted = grown.min(size(&bounds.max));
        if wanted > size(&persistence.size) {
            persistence.size = quantity(wanted);
        }
    }
}

/// In the largest unit that divides it.
pub(crate) fn quantity(bytes: u64) -> Quantity {
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi")];
    let unit = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    let (shift, suffix) = unit.unwrap_or((0, ""));
    Quantity(format!("{}{suffix}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn amounts(decided: Value, observed: Observed) -> (u16, u8, String) {
        amounts_with(json!({"autoscaling": decided}), observed)
    }

    fn amounts_with(status: Value, observed: Observed) -> (u16, u8, String) {
        let bounds =
            json!({"replicas": {"max": 3}, "shards": {"max": 6}, "volumes": {"max": "10G"}});
        let spec = json!({"shards": 3, "persistence": {"size": "1G"}, "autoscaling": bounds});
        let mut spec = from_value(spec).unwrap();
        apply(&mut spec, &from_value(status).unwrap(), observed);
        (spec.shards, spec.replicas, spec.persistence.unwrap().size.0)
    }

    #[test]
    fn each_amount_stays_between_the_spec_and_its_max() {
        let of = |decided| amounts(decided, Observed::default());
        assert_eq!(of(json!({})), (3, 1, "1G".into()));
        assert_eq!(
            of(json!({"shards": 1, "replicas": 0, "volumeSize": "1M"})),
            (3, 1, "1G".into())
        );
        assert_eq!(
            of(json!({"shards": 4, "replicas": 2, "volumeSize": "2Gi"})),
            (4, 2, "2Gi".into())
        );
        let beyond = json!({"shards": 9, "replicas": 5, "volumeSize": "1Ti"});
        assert_eq!(of(beyond), (6, 3, "10000000000".into()));
    }

    #[test]
    fn a_lost_status_takes_nothing_away() {
        let observed =
            Observed { shards: 5, volume_bytes: 1536 << 20, requested_replicas: Some(10) };
        assert_eq!(amounts(json!({}), observed), (5, 2, "1536Mi".into()));
    }

    #[test]
    fn new_shards_take_no_replica_from_the_others_before_they_have_their_slots() {
        let each = |serving: u16, slots_to_move: Option<u16>| {
            let decided = json!({"shards": 6, "replicas": 2});
            let status = json!({"autoscaling": decided, "shardCount": serving, "slotsToMove": slots_to_move});
            amounts_with(status, Observed { requested_replicas: Some(6), ..Observed::default() }).1
        };
        assert_eq!([each(3, None), each(6, Some(100)), each(6, None)], [2, 2, 1]);
    }

    #[test]
    fn requested_replicas_are_rounded_up_for_every_shard() {
        let each = |total| {
            let observed = Observed { requested_replicas: Some(total), ..Observed::default() };
            amounts(json!({"replicas": 2}), observed).1
        };
        assert_eq!([0, 3, 4, 6, 7, i32::MAX].map(each), [1, 1, 2, 2, 3, 3]);
    }
}
