//! How soon the next reconcile is due.

use std::time::Duration;

use valkey_operator_contract::timing::SETTLED_REQUEUE;
use valkey_operator_plan::Severity;
use valkey_operator_resources::job::JobKind;

use crate::facts::Facts;
use crate::snapshot::{Member, Timer};
use crate::stages::objects::extra_services;
use crate::step::Plan;

const BUSY: Duration = Duration::from_millis(100);
const SHORT: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(20);
/// Trouble that is this old is no longer worth the busy interval.
const LASTING: Duration = Duration::from_secs(30);

/// How soon to look again. Kubernetes reports its own changes, but Valkey must be asked.
pub fn interval(facts: &Facts, plan: &Plan) -> Duration {
    let is_waiting = plan.findings_of(Severity::Waiting).next().is_some();
    let is_lasting = facts.has_lasted(Timer::Degraded, LASTING)
        || (facts.blueprint.spec.paused && !facts.has_lasted(Timer::Degraded, Duration::ZERO));
    // Until then there is nobody to ask, and many new clusters would take the processor from their own pods.
    let has_no_pod_yet = !facts.is_formed() && !facts.members().any(Member::is_running);
    let may_need_write_leases = facts.shards.iter().any(|shard| {
        facts.primary(shard).is_some_and(|(primary, _)| facts.has_fence(shard, primary))
    });
    let is_failing_over = facts
        .shards
        .iter()
        .any(|shard| facts.has_lasted(Timer::OldPrimaryIsolated(shard.index), Duration::ZERO));
    if !plan.steps.is_empty() || is_failing_over || (is_waiting && !is_lasting && !has_no_pod_yet) {
        BUSY
    } else if !plan.is_settled()
        || [JobKind::Copy, JobKind::Compare].iter().any(|kind| facts.jobs.contains_key(kind))
        || (facts.is_replication_mode() && facts.blueprint.spec.replicas > 0)
    {
        // Those Jobs must be asked. In Replication mode, nobody else would replace a primary that has crashed.
        SHORT
    } else if extra_services::taken(facts).next().is_some() {
        // No watch reports that someone else's Service has gone, and clients then wait for ours.
        SHORT
    } else if facts.blueprint.spec.replicas > 0 || may_need_write_leases {
        SETTLED_REQUEUE
    } else {
        // With no replica to promote, nothing needs us that Kubernetes does not report.
        IDLE
    }
}
