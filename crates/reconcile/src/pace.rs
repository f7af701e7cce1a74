use std::time::Duration;

use valkey_operator_plan::Severity;

use crate::memory::Sign;
use crate::snapshot::Member;
use crate::{Plan, Snapshot};

const BUSY: Duration = Duration::from_millis(100);
const WATCHFUL: Duration = Duration::from_secs(1);
const SETTLED: Duration = Duration::from_secs(2);
const IDLE: Duration = Duration::from_secs(20);
/// Trouble that is this old is no longer worth the busy pace.
const LASTING: Duration = Duration::from_secs(30);

/// How soon to look again. Kubernetes reports its own changes, but Valkey must be asked.
pub fn pace(snapshot: &Snapshot, plan: &Plan) -> Duration {
    let is_waiting = plan.findings_of(Severity::Waiting).next().is_some();
    let is_lasting = snapshot.has_lasted(Sign::Degraded, LASTING) || snapshot.blueprint.spec.paused;
    // Until then there is nobody to ask, and many new clusters would take the processor from their own pods.
    let is_unborn = !snapshot.is_formed() && !snapshot.members().any(Member::is_running);
    let may_need_grants = snapshot.shards.iter().any(|shard| {
        snapshot.primary(shard).is_some_and(|(primary, _)| snapshot.has_fence(shard, primary))
    });
    let is_failing_over = snapshot
        .shards
        .iter()
        .any(|shard| snapshot.has_lasted(Sign::Deserted(shard.index), Duration::ZERO));
    if !plan.steps.is_empty() || is_failing_over || (is_waiting && !is_lasting && !is_unborn) {
        BUSY
    } else if !plan.is_settled()
        || (snapshot.is_standalone() && snapshot.blueprint.spec.replicas > 0)
    {
        // With cluster mode off, nobody else would replace a primary that has crashed.
        WATCHFUL
    } else if snapshot.blueprint.spec.replicas > 0 || may_need_grants {
        SETTLED
    } else {
        // With no replica to promote, nothing needs us that Kubernetes does not report.
        IDLE
    }
}
