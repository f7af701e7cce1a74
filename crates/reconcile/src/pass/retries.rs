//! Back-off for each step that fails, so that one that never works delays no other.

use std::time::Duration;

use crate::status::Failure;
use crate::step::{Plan, Step};
use valkey_operator_plan::Planned;

use super::StepError;

/// From 100 ms, doubling up to 30 s.
pub fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(50) * 2u32.pow(failures.min(10))).min(Duration::from_secs(30))
}

#[derive(Default)]
pub struct Retries {
    generation: i64,
    failing: Vec<(Failure, Duration)>,
    last_steps: Vec<Step>,
}

impl Retries {
    /// The plan's steps that are not backing off. A new spec may have cured any failure.
    pub fn due<'a>(
        &mut self,
        plan: &'a Plan,
        generation: i64,
        now: Duration,
    ) -> Vec<&'a Planned<Step>> {
        let is_same_spec = std::mem::replace(&mut self.generation, generation) == generation;
        self.failing.retain(|(failure, _)| {
            is_same_spec && plan.steps.iter().any(|planned| planned.step == failure.step)
        });
        let backing_off: Vec<_> = self
            .failing
            .iter()
            .filter(|(_, at)| *at > now)
            .map(|(failure, _)| &failure.step)
            .collect();
        // A step that would have run after one that is backing off may depend on it.
        let mut stopped = Vec::new();
        let is_due = |planned: &&Planned<Step>| {
            stopped.extend(backing_off.contains(&&planned.step).then(|| planned.step.order()));
            !stopped.contains(&planned.step.order())
        };
        plan.steps.iter().filter(is_due).collect()
    }

    pub fn record(&mut self, step: &Step, outcome: Result<(), StepError>, now: Duration) {
        let earlier = self
            .failing
            .iter()
            .position(|(failure, _)| failure.step == *step)
            .map(|index| self.failing.swap_remove(index));
        match outcome {
            Ok(()) => {}
            Err(StepError::Outdated(why)) => tracing::debug!(%step, "overtaken: {why}"),
            Err(StepError::Failed(error)) => {
                let count = earlier.map_or(0, |(failure, _)| failure.count).saturating_add(1);
                tracing::warn!(%step, count, "failed: {error}");
                self.failing
                    .push((Failure { step: step.clone(), error, count }, now + backoff(count)));
            }
        }
    }

    pub fn failures(&self) -> Vec<Failure> {
        let mut failures: Vec<_> =
            self.failing.iter().map(|(failure, _)| failure.clone()).collect();
        failures.sort_by_key(|failure| failure.step.order());
        failures
    }

    pub fn next_in(&self, now: Duration) -> Duration {
        self.failing.iter().map(|(_, at)| at.saturating_sub(now)).min().unwrap_or_default()
    }

    /// Whether the plan differs from the last one asked about. Hurrying to repeat a plan is a busy loop.
    pub fn is_new(&mut self, plan: &Plan) -> bool {
        let steps: Vec<_> = plan.steps.iter().map(|planned| planned.step.clone()).collect();
        std::mem::replace(&mut self.last_steps, steps) != self.last_steps
    }
}
