//! What the user sees: a pure function of the snapshot, the plan and what failed.

mod conditions;
mod promotions;
mod shards;
mod survives;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use valkey_operator_api::{FollowState, FollowStatus, ValkeyClusterStatus};
use valkey_operator_contract::External;
use valkey_operator_plan::Finding;
use valkey_operator_resources::keyring::Restore;
use valkey_topology::Endpoint;

pub(crate) use conditions::Stamp;
pub use promotions::describe_promotion;
pub(crate) use promotions::reign;

use crate::{Plan, Snapshot, Step};

/// A step that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub step: Step,
    pub error: String,
    /// How often it has failed in a row.
    pub count: u32,
}

pub fn status(snapshot: &Snapshot, plan: &Plan, failures: &[Failure]) -> ValkeyClusterStatus {
    let promotions = promotions::history(snapshot, plan);
    let in_sync: usize = snapshot.standing().map(|shard| snapshot.in_sync(shard).count()).sum();
    let wanted = snapshot.standing().count() * usize::from(snapshot.blueprint.members_per_shard());
    let versions: BTreeSet<_> = snapshot.views().map(|view| view.info.version).collect();
    let version =
        versions.iter().map(ToString::to_string).reduce(|older, newer| format!("{older},{newer}"));
    let count = |count: usize| u16::try_from(count).ok().filter(|&count| count > 0);
    ValkeyClusterStatus {
        observed_generation: Some(snapshot.generation),
        conditions: conditions::of_plan(
            snapshot,
            plan,
            failures,
            promotions::data_loss(snapshot, &promotions),
        ),
        pods: Some(format!("{in_sync}/{wanted}")),
        version: version.or_else(|| snapshot.previous.version.clone()),
        shard_count: count(snapshot.voters().count()).filter(|_| snapshot.is_formed()).or(Some(0)),
        slots_to_move: count(
            snapshot.pending_moves().iter().map(|planned| planned.slots.len()).sum(),
        ),
        pods_to_replace: count(
            snapshot.members().filter(|member| snapshot.is_stale(member)).count(),
        ),
        follow: follow(snapshot),
        external_addresses: external_addresses(snapshot),
        backup: snapshot.backup_summary(&promotions),
        restored_keys: match &snapshot.secrets.restore {
            Some(Restore::Done { keys, .. }) => (*keys).try_into().ok(),
            Some(Restore::Pending) | None => None,
        },
        survives: Some(survives::survives(snapshot)),
        shards: snapshot
            .shards
            .iter()
            .filter(|shard| shard.exists())
            .map(|shard| shards::describe(snapshot, shard))
            .collect(),
        promotions,
    }
}

fn external_addresses(snapshot: &Snapshot) -> Vec<String> {
    let address = |external: &External| {
        Endpoint { host: external.host.clone(), port: external.port.unwrap_or(external.tls_port) }
            .to_string()
    };
    snapshot.blueprint.external.values().map(address).collect()
}

fn follow(snapshot: &Snapshot) -> Option<FollowStatus> {
    let source = snapshot.blueprint.source()?;
    let copy =
        snapshot.shard(0)?.leader().filter(|(_, view)| view.info.source.as_ref() == Some(&source));
    let (state, lag) = match copy {
        Some((member, view)) if view.info.is_linked_replica() => (
            FollowState::Streaming,
            member.agent.as_ref().and_then(|agent| agent.source.as_ref()?.lag_bytes),
        ),
        Some((member, _)) if member.keeps_copy().is_some() => (FollowState::Held, None),
        Some((_, view)) if view.is_copying() => (FollowState::Copying, None),
        None if snapshot.keeps_from_source(snapshot.shard(0)?).is_some() => {
            (FollowState::Held, None)
        }
        _ => (FollowState::Connecting, None),
    };
    Some(FollowStatus { state, lag_bytes: lag.and_then(|lag| lag.try_into().ok()) })
}

/// For a resource that could not be read or observed, so that there is no snapshot.
pub fn status_of_failure(
    previous: &ValkeyClusterStatus,
    generation: i64,
    unix_seconds: i64,
    finding: &Finding,
) -> ValkeyClusterStatus {
    let conditions = conditions::of_failure(
        &conditions::Stamp { previous: &previous.conditions, generation, unix_seconds },
        finding,
    );
    ValkeyClusterStatus { observed_generation: Some(generation), conditions, ..previous.clone() }
}

pub(crate) fn time(unix_seconds: i64) -> Time {
    k8s_openapi::jiff::Timestamp::from_second(unix_seconds).unwrap_or_default().into()
}

/// To two digits, so that a message does not change with every write.
pub(crate) fn mebibytes(bytes: u64) -> String {
    let exact = bytes.div_ceil(1 << 20);
    let unit = 10u64.pow(exact.max(10).ilog10() - 1);
    format!("about {} MiB", exact.div_ceil(unit) * unit)
}
