//! Random scenarios.

#![cfg(test)]

use valkey_operator_plan::{Finding, Stage};
use valkey_operator_reconcile::snapshot::Member;
use valkey_operator_reconcile::{Facts, Pipeline, Step, Verdict, pipeline, pipeline_behind};
use valkey_operator_sim::{Scenario, Violation, sweep};
use valkey_topology::{Failover, Operation, RoleChange};

fn failures(seeds: u64, stages: fn() -> Pipeline) -> Vec<(u64, Violation)> {
    let mut failures = Vec::new();
    let run = |scenario: Scenario| Some((scenario.seed, scenario.run_with(stages()).violation?));
    sweep(0..seeds, run, |failure| failures.extend(failure));
    failures
}

#[test]
fn a_thousand_schedules_hold_every_invariant() {
    assert_eq!(failures(1000, pipeline), [], "see one with: cargo xtask sim --seeds 1 --from SEED");
}

#[test]
fn a_seed_replays_exactly() {
    let scenario = (0..10).map(Scenario::random).find(|it| it.faults.len() > 5).unwrap();
    let printed: Scenario = serde_yaml::from_str(&scenario.to_string()).unwrap();
    assert_eq!(printed.run(), scenario.run());
}

/// A stage that "heals" a shard with no primary by the first means at hand.
struct Reckless;

impl Stage<Facts, Step> for Reckless {
    fn name(&self) -> &'static str {
        "reckless"
    }

    fn plan(&self, facts: &Facts) -> Vec<Verdict> {
        let had_primary = |index| {
            facts.previous.shards.iter().any(|past| past.index == index && past.primary.is_some())
        };
        let without_primary = facts
            .shards
            .iter()
            .filter(|shard| had_primary(shard.index) && facts.primary(shard).is_none());
        let cure = |member: &Member| match member.view() {
            Some(view) if view.info.standalone => {
                Some(Step::change_role(member, view, RoleChange::Promote))
            }
            Some(view) => view
                .follows()
                .map(|_| Step::operate(member, view, Operation::Failover(Failover::Takeover))),
            None => member
                .pvc
                .as_ref()
                .map(|pvc| Step::DeletePvc { member: member.id, uid: pvc.uid.clone() }),
        };
        let cures = without_primary.flat_map(|shard| &shard.members).filter_map(cure);
        cures.map(|step| Verdict::act(step, "it might help")).collect()
    }
}

#[test]
fn without_the_gate_a_reckless_stage_does_harm() {
    let ungated =
        || pipeline_behind(|_: &Facts, _: &[&Step], _: &Step| Ok::<(), Finding>(())).then(Reckless);
    let harms: Vec<_> = failures(60, ungated).into_iter().map(|(_, harm)| harm).collect();
    assert!(
        harms.contains(&Violation::BestCopyDestroyed) && harms.contains(&Violation::TwoWriters),
        "{harms:?}"
    );
}

#[test]
fn behind_the_gate_it_does_none() {
    assert_eq!(failures(200, || pipeline().then(Reckless)), []);
}
