//! What the user sees: a pure function of the snapshot, the plan and what failed.

mod conditions;
mod follow;
mod maintenance;
mod promotions;
mod shards;
mod survives;

use std::collections::BTreeSet;

use valkey_operator_api::{ValkeyClusterStatus, reason};
use valkey_operator_contract::External;
use valkey_operator_plan::Finding;
use valkey_operator_resources::keyring::Restore;
use valkey_topology::Endpoint;

use crate::availability::outage;
use crate::facts::Facts;
use crate::step::{Plan, Step};

pub(crate) use conditions::Stamp;

pub use promotions::describe_promotion;

/// A step that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub step: Step,
    pub error: String,
    /// How often it has failed in a row.
    pub count: u32,
}

/// Why there is no snapshot of a cluster, or no plan.
pub enum ReconcileFailure {
    Unreadable(String),
    ObservationFailed(String),
    Panicked(String),
}

impl ReconcileFailure {
    pub fn finding(&self) -> Finding {
        match self {
            Self::Unreadable(error) => {
                Finding::new(reason::UNREADABLE, format!("The resource cannot be read: {error}"))
                    .fix("Correct that value. Until then the operator leaves this cluster alone.")
            }
            Self::ObservationFailed(error) => Finding::new(
                reason::OBSERVATION_FAILED,
                format!("The operator cannot observe this cluster: {error}"),
            )
            .fix("It is retried. Check the API server and the operator's RBAC."),
            Self::Panicked(message) => Finding::new(
                reason::STAGE_PANICKED,
                format!("The operator panicked on this resource: {message}"),
            )
            .fix("This is a bug: report it with the resource."),
        }
    }
}

pub fn status(facts: &Facts, plan: &Plan, failures: &[Failure]) -> ValkeyClusterStatus {
    let refuses_writes = |shard| facts.primary(shard).is_some() && outage(facts, shard).is_some();
    if facts.is_presumed_unchanged() && !facts.active_shards().any(refuses_writes) {
        return facts.previous.clone();
    }
    let promotions = promotions::history(facts, plan);
    let in_sync: usize = facts.active_shards().map(|shard| facts.in_sync(shard).count()).sum();
    let wanted = facts.active_shards().count() * usize::from(facts.blueprint.members_per_shard());
    let versions: BTreeSet<_> = facts.views().map(|view| view.info.version).collect();
    let version =
        versions.iter().map(ToString::to_string).reduce(|older, newer| format!("{older},{newer}"));
    let count = |count: usize| u16::try_from(count).ok().filter(|&count| count > 0);
    let revisions = || facts.members().filter_map(|member| Some(&member.pod.as_ref()?.revision));
    ValkeyClusterStatus {
        observed_generation: Some(facts.generation),
        conditions: conditions::of_plan(
            facts,
            plan,
            failures,
            promotions::data_loss(facts, &promotions),
        ),
        pods: Some(format!("{in_sync}/{wanted}")),
        version: version.or_else(|| facts.previous.version.clone()),
        shard_count: count(facts.voting_shards().count()).filter(|_| facts.is_formed()).or(Some(0)),
        slots_to_move: count(facts.due_moves().iter().map(|planned| planned.slots.len()).sum()),
        pods_to_replace: count(facts.members().filter(|member| facts.is_stale(member)).count()),
        follow: follow::describe(facts),
        restore: facts.restore_status(),
        drill: facts.drill_status(),
        external_addresses: external_addresses(facts),
        backup: facts.backup_summary(&promotions),
        restored_keys: match &facts.secrets.restore {
            Some(Restore::Done { keys, .. }) => (*keys).try_into().ok(),
            Some(Restore::Pending) | None => None,
        },
        survives: Some(survives::survives(facts)),
        shards: facts
            .shards
            .iter()
            .filter(|shard| shard.exists() || !facts.slots_of(shard).is_empty())
            .map(|shard| shards::describe(facts, shard))
            .collect(),
        promotions,
        agent_images: BTreeSet::from_iter(revisions().map(|it| it.agent_image.clone()))
            .into_iter()
            .collect(),
        outdated_agents: count(revisions().filter(|it| !facts.has_our_agent(it)).count()),
        maintenance: maintenance::describe(facts),
        autoscaling: facts.autoscaling_status(),
    }
}

fn external_addresses(facts: &Facts) -> Vec<String> {
    let address = |external: &External| {
        Endpoint { host: external.host.clone(), port: external.port.unwrap_or(external.tls_port) }
            .to_string()
    };
    facts.blueprint.external.values().map(address).collect()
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
