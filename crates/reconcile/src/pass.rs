//! One reconcile of one cluster, between observing it and reporting on it. The operator and the simulator both run this.

mod depth;
mod history;
mod requeue;
mod retries;

use crate::status::status;
use std::collections::BTreeMap;
use std::time::Duration;
use valkey_operator_contract::timing::{PLAN_EXPIRY, ROLE_CHANGE_EXPIRY};
use valkey_topology::Operation;

use valkey_operator_api::ValkeyClusterStatus;
use valkey_operator_plan::Planned;

use self::history::{forget_old_pods, note_attempt};
use self::requeue::Standstill;
use self::retries::Retries;
use crate::facts::Facts;
use crate::pipeline::Pipeline;
use crate::snapshot::{History, Snapshot, Timer};
use crate::step::{Plan, Step};

pub use depth::{Depth, abridge, has_same_layout};
pub use retries::backoff;

/// After a step, the next reconcile follows almost at once.
const AFTER_STEPS: Duration = Duration::from_millis(20);
const DIAGNOSTICS_AFTER: Duration = Duration::from_secs(4);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(1);
const SMALL_CLUSTER: usize = 6;
const PAUSE_PER_MEMBER: Duration = Duration::from_millis(12);

/// What is kept about one cluster between reconciles. All of it may be lost at any time.
#[derive(Default)]
pub struct Reconciler {
    history: History,
    retries: Retries,
    standstill: Standstill,
    /// How many plans in a row have been settled.
    settled_plans: usize,
}

/// A plan, and the facts that it was made from.
pub struct Pass {
    pub facts: Facts,
    pub plan: Plan,
    /// Those of its steps that are not backing off.
    pub due: Vec<Planned<Step>>,
    is_postponed: bool,
}

/// Why a step was not taken.
#[derive(Clone, Debug)]
pub enum StepError {
    /// The world has moved on since it was observed. The next reconcile will see how.
    Outdated(String),
    Failed(String),
}

pub struct Conclusion {
    pub status: ValkeyClusterStatus,
    /// No reconcile may follow sooner, whatever changes.
    pub pause: Duration,
    /// When the next is due after that pause, if nothing changes.
    pub requeue_after: Duration,
}

impl Reconciler {
    pub fn depth(&self, now: Duration) -> Depth {
        let degraded_since = self.history.timers.get(&Timer::Degraded);
        if degraded_since.is_some_and(|since| now.saturating_sub(*since) >= DIAGNOSTICS_AFTER) {
            Depth::WithDiagnostics
        } else {
            self.settled_plans.checked_sub(1).map_or(Depth::Whole, Depth::Sample)
        }
    }

    /// `None` if a sample shows that there may be something to do. Observe again at once.
    ///
    /// `ended_pods` are the UIDs of those that the kubelet has reported as ended since the last call.
    pub fn plan(
        &mut self,
        pipeline: &Pipeline,
        mut snapshot: Snapshot,
        ended_pods: impl IntoIterator<Item = String>,
    ) -> Option<Pass> {
        self.history.ended.extend(ended_pods);
        snapshot.history = self.history.clone();
        let facts = Facts::new(snapshot);
        let plan = pipeline.plan(&facts);
        self.settled_plans = if plan.is_settled() { self.settled_plans + 1 } else { 0 };
        if facts.is_sample() && !plan.is_settled() {
            return None;
        }
        let due: Vec<_> =
            self.retries.due(&plan, facts.generation, facts.now).into_iter().cloned().collect();

        let pass = Pass { facts, plan, due, is_postponed: false };
        self.remember(&pass);
        Some(pass)
    }

    /// Leaves the steps that can wait to a later reconcile.
    pub fn postpone(&mut self, pass: &mut Pass) {
        pass.due.retain(|planned| !planned.step.can_wait());
        pass.is_postponed = true;
        self.remember(pass);
    }

    fn remember(&mut self, Pass { facts, due, .. }: &Pass) {
        self.history = facts.history.clone();
        forget_old_pods(&mut self.history, facts);
        due.iter().for_each(|planned| note_attempt(&mut self.history, facts, &planned.step));
    }

    /// `now` is on the snapshot's clock.
    pub fn conclude<'a>(
        &mut self,
        Pass { facts, plan, due, is_postponed }: &Pass,
        outcomes: impl IntoIterator<Item = (&'a Step, Result<(), StepError>)>,
        now: Duration,
    ) -> Conclusion {
        let mut progressed = false;
        for (step, outcome) in outcomes {
            progressed |= outcome.is_ok();
            if outcome.is_ok() && !step.can_wait() {
                self.standstill = Standstill::default();
            }
            self.retries.record(step, outcome, now);
        }
        let status = status(facts, plan, &self.retries.failures());
        let unchanged_for = self.standstill.measure(facts, plan);
        if progressed && self.retries.is_new(plan) {
            return Conclusion { status, pause: Duration::ZERO, requeue_after: AFTER_STEPS };
        }
        // Every change to a pod asks for another reconcile, and looking must not slow a large cluster down.
        let extra_members = facts.members().skip(SMALL_CLUSTER).count() as u32;
        let pause =
            if plan.is_settled() { Duration::ZERO } else { PAUSE_PER_MEMBER * extra_members };
        let retry = match plan.steps.is_empty() || progressed {
            true => Duration::ZERO,
            false if *is_postponed && due.is_empty() => LONGEST_RETRY_WAIT,
            false => self.retries.next_in(now).min(LONGEST_RETRY_WAIT),
        };
        let requeue_after = requeue::interval(facts, plan, unchanged_for).max(retry);
        Conclusion { status, pause, requeue_after }
    }
}

impl Pass {
    /// Ask this just before each step. `now` is on the snapshot's clock.
    pub fn check_age(&self, step: &Step, now: Duration) -> Result<(), StepError> {
        let changes_role = matches!(
            step,
            Step::ChangeRole { .. }
                | Step::Operate {
                    operation: Operation::Failover(_)
                        | Operation::AddSlots(_)
                        | Operation::Replicate(_),
                    ..
                }
        );
        let expiry = if changes_role { ROLE_CHANGE_EXPIRY } else { PLAN_EXPIRY };
        match now.saturating_sub(self.facts.now) <= expiry {
            true => Ok(()),
            false => Err(StepError::Outdated("the plan is too old".to_owned())),
        }
    }

    /// None can while a shard that had a primary has none, because any of them may be what it lacks.
    pub fn has_steps_that_can_wait(&self) -> bool {
        let facts = &self.facts;
        let has_outage = facts.is_formed()
            && !facts.is_hibernating()
            && facts.voting_shards().any(|shard| facts.primary(shard).is_none());
        !has_outage && self.due.iter().any(|planned| planned.step.can_wait())
    }

    /// The due steps, in sequences that run side by side. Each stops at its first failure.
    pub fn sequences(&self) -> Vec<Vec<&Planned<Step>>> {
        let mut sequences = BTreeMap::<_, Vec<_>>::new();
        for planned in &self.due {
            sequences.entry(planned.step.order()).or_default().push(planned);
        }
        sequences.into_values().collect()
    }
}
