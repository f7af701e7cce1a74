//! How soon the next reconcile is due.

use std::time::Duration;

use valkey_operator_contract::timing::SETTLED_REQUEUE;
use valkey_operator_plan::Severity;
use valkey_operator_resources::job::JobKind;

use crate::facts::Facts;
use crate::snapshot::{Member, Timer};
use crate::stages::objects::extra_services;
use crate::step::{Order, Plan};

const BUSY: Duration = Duration::from_millis(100);
const SHORT: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(20);
/// Trouble that is this old is no longer worth the busy interval.
const LASTING: Duration = Duration::from_secs(30);

/// Finds out for how long one plan after another has been the same.
#[derive(Default)]
pub struct Standstill {
    generation: i64,
    steps: Vec<Order>,
    reasons: Vec<(Severity, &'static str)>,
    since: Option<Duration>,
}

impl Standstill {
    pub fn measure(&mut self, facts: &Facts, plan: &Plan) -> Duration {
        let steps: Vec<_> = plan.steps.iter().map(|planned| planned.step.order()).collect();
        let reasons: Vec<_> =
            plan.findings.iter().map(|found| (found.severity, found.finding.reason)).collect();
        if (self.generation, &self.steps, &self.reasons) != (facts.generation, &steps, &reasons) {
            *self = Self { generation: facts.generation, steps, reasons, since: None };
        }
        facts.now.saturating_sub(*self.since.get_or_insert(facts.now))
    }
}

/// How soon to look again. Kubernetes reports its own changes, but Valkey must be asked.
///
/// A cluster that has been stuck for long is looked at less and less often, down to the pace of a settled one.
pub fn interval(facts: &Facts, plan: &Plan, unchanged_for: Duration) -> Duration {
    let slowest = when_settled(facts);
    let backed_off = if unchanged_for < LASTING { Duration::ZERO } else { unchanged_for / 10 };
    when_unsettled(facts, plan).map_or(slowest, |interval| interval.max(backed_off).min(slowest))
}

fn when_unsettled(facts: &Facts, plan: &Plan) -> Option<Duration> {
    let is_waiting = plan.findings_of(Severity::Waiting).next().is_some();
    let is_lasting = facts.has_lasted(Timer::Degraded, LASTING)
        || (facts.blueprint.spec.paused && !facts.has_lasted(Timer::Degraded, Duration::ZERO));
    // Until then there is nobody to ask, and many new clusters would take the processor from their own pods.
    let has_no_pod_yet = !facts.is_formed() && !facts.members().any(Member::is_running);
    let is_failing_over = facts
        .shards
        .iter()
        .any(|shard| facts.has_lasted(Timer::OldPrimaryIsolated(shard.index), Duration::ZERO));
    if !plan.steps.is_empty() || is_failing_over || (is_waiting && !is_lasting && !has_no_pod_yet) {
        Some(BUSY)
    } else {
        // No watch reports that someone else's Service has gone, and clients then wait for ours.
        (!plan.is_settled() || extra_services::taken(facts).next().is_some()).then_some(SHORT)
    }
}

fn when_settled(facts: &Facts) -> Duration {
    let has_replicas = facts.blueprint.spec.replicas > 0 && facts.members().any(Member::is_running);
    let may_need_write_leases = || {
        facts.shards.iter().any(|shard| {
            facts.primary(shard).is_some_and(|(primary, _)| facts.has_fence(shard, primary))
        })
    };
    if [JobKind::Copy, JobKind::Compare].iter().any(|kind| facts.jobs.contains_key(kind))
        || (facts.is_replication_mode() && has_replicas)
    {
        // Those Jobs must be asked. In Replication mode, nobody else would replace a primary that has crashed.
        SHORT
    } else if has_replicas || !facts.jobs.is_empty() || may_need_write_leases() {
        SETTLED_REQUEUE
    } else {
        // With no replica to promote, nothing needs us that Kubernetes does not report.
        IDLE
    }
}
