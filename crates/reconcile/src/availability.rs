//! Why a write to a shard would fail, if it would.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_topology::NodeView;

use crate::facts::Facts;
use crate::failover;
use crate::snapshot::{Shard, Timer};

pub fn outage(facts: &Facts, shard: &Shard) -> Option<Finding> {
    let unavailable = |why: &str| {
        Finding::new(
            reason::SHARD_UNAVAILABLE,
            format!("Shard {} takes no writes: {why}", shard.index),
        )
    };
    let why = match facts.primary(shard) {
        None if facts.is_formed() => {
            let wait = failover::describe_wait(shard, failover::decide(facts, shard));
            return Some(Finding::new(reason::SHARD_UNAVAILABLE, wait));
        }
        None => "it has no primary yet",
        Some((_, view)) if view.info.loading.is_some() => "its primary is loading",
        Some((_, view)) if view.info.standalone && !view.owns_slots() => return None,
        Some((_, view)) if !view.info.cluster_ok => {
            "its primary has just started, or cannot reach a quorum of the primaries"
        }
        Some((_, view)) if view.info.good_replicas == Some(0) => {
            "its primary has no replica in sync, or has yet to hear from the others"
        }
        Some((_, view)) if view.info.persistence.failing => "its primary cannot write to disk",
        Some((primary, _)) if primary.exhausted_client_limit().is_some() => {
            "its primary refuses new connections"
        }
        Some((_, view)) if view.info.out_of_memory => "its primary is out of memory",
        Some((_, view))
            if facts.whole_views().any(|other| misleads_clients(other, view))
                && facts.previous.slots_to_move.is_none() =>
        {
            "other shards do not know its primary yet"
        }
        Some(_) if !facts.has_lasted(Timer::Routable, Duration::ZERO) => {
            "the Service has none of its pods as an endpoint yet"
        }
        Some(_) => return None,
    };
    Some(unavailable(why))
}

/// A former primary that has restarted claims the same slots until it hears the news, and has no clients.
fn misleads_clients(other: &NodeView, primary: &NodeView) -> bool {
    other.owns_slots()
        && other.info.cluster_ok
        && other.info.loading.is_none()
        && !other.agrees_on(primary)
}
