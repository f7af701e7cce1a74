#![cfg(test)]

use valkey_operator_plan::Stage;
use valkey_operator_reconcile::{Pipeline, Snapshot, Step, Verdict};
use valkey_operator_sim::{Rule, Setup, Violation, first_failure};
use valkey_topology::{Failover, Operation, RoleChange};

fn holds(seeds: u64, setup: Setup) {
    if let Some(outcome) = first_failure(0..seeds, &setup) {
        panic!("{outcome}");
    }
}

#[test]
fn a_thousand_schedules_hold_every_invariant() {
    holds(1000, Setup::default());
}

/// Each of these once showed a fault that the first thousand do not.
#[test]
fn rare_schedules_hold_too() {
    for seed in [
        1049, 1445, 1464, 1498, 1538, 1796, 2295, 2486, 2893, 4161, 4358, 6192, 8826, 8877, 10519,
        14250, 20689, 25425, 26961, 27250, 32254, 35398, 37779, 42393, 43681, 46737, 59542, 63984,
        65350, 65964, 71083, 71144, 73448, 76939, 81650, 82326, 1798607386, 2798606302, 1798617911,
    ] {
        let outcome = Setup::default().run(seed);
        assert_eq!(outcome.violation, None, "{outcome}");
    }
}

#[test]
fn slots_that_are_served_empty_are_recorded_as_lost() {
    let story = Setup::default().run(57364).story;
    let accepted = story.iter().position(|line| line.contains("a person accepts")).unwrap();
    assert!(
        story[accepted..].iter().any(|line| line.contains("status reports a loss in shard 0")),
        "{story:#?}"
    );
}

#[test]
fn a_seed_replays_exactly() {
    let mut outcomes = (0..10).map(|seed| Setup::default().run(seed));
    let outcome =
        outcomes.find(|outcome| outcome.story.iter().any(|line| line.contains("FAULT"))).unwrap();
    assert_eq!(Setup::default().run(outcome.seed), outcome);
}

/// Some seed must show this very harm, and must be sound with the rule back in.
fn is_needed(rule: Rule, plug_in: Option<fn(Pipeline) -> Pipeline>, harm: Violation) {
    let (with, without) =
        (Setup { without: None, plug_in }, Setup { without: Some(rule), plug_in });
    let seed = (0..3000).find(|&seed| without.run(seed).violation == Some(harm));
    let seed = seed.unwrap_or_else(|| panic!("no seed shows {harm:?} without {rule:?}"));
    assert_ne!(with.run(seed).violation, Some(harm));
}

macro_rules! rules {
    ($($name:ident: $rule:ident => $harm:ident,)*) => {
        $(#[test]
        fn $name() {
            is_needed(Rule::$rule, None, Violation::$harm);
        })*
    };
}

rules! {
    without_the_start_table_an_empty_primary_wipes_its_replica: StartTable => BestCopyDestroyed,
    without_starting_as_a_replica_a_restarted_primary_wipes_the_others: StartAsReplica => BestCopyDestroyed,
    without_admission_a_replica_copies_an_empty_newcomer: Admission => BestCopyDestroyed,
    without_a_user_per_shard_a_replica_copies_another_shard: ShardUser => BestCopyDestroyed,
    without_the_fence_a_single_shard_gets_two_writers: Fence => TwoWriters,
    without_probation_a_replaced_primary_writes_after_a_restart: Probation => TwoWriters,
    without_proof_of_death_a_takeover_makes_two_writers: ProofOfDeath => TwoWriters,
    without_waiting_for_volumes_the_best_copy_is_overwritten: VolumeEvidence => BestCopyDestroyed,
    without_testimony_a_loss_is_silent: Testimony => SilentLoss,
}

/// Too rare to search for.
#[test]
fn without_candidacy_a_new_replica_votes_out_a_primary_that_is_back() {
    let harm = |without| Setup { without, plug_in: None }.run(30184).violation;
    assert_eq!((harm(Some(Rule::Candidacy)), harm(None)), (Some(Violation::PlannedLoss), None));
}

/// A stage that "heals" a shard with no primary by the first means at hand.
struct Reckless;

impl Stage<Snapshot, Step> for Reckless {
    fn name(&self) -> &'static str {
        "reckless"
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict> {
        let without_primary = snapshot.shards.iter().filter(|shard| {
            snapshot
                .previous
                .shards
                .iter()
                .any(|past| past.index == shard.index && past.primary.is_some())
                && snapshot.primary(shard).is_none()
        });
        let cure = |member: &valkey_operator_reconcile::snapshot::Member| match member.view() {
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
        without_primary
            .flat_map(|shard| &shard.members)
            .filter_map(cure)
            .map(|step| Verdict::act(step, "it might help"))
            .collect()
    }
}

fn reckless(pipeline: Pipeline) -> Pipeline {
    pipeline.then(Reckless)
}

#[test]
fn without_the_gate_a_reckless_stage_does_harm() {
    is_needed(Rule::Gate, Some(reckless), Violation::BestCopyDestroyed);
    is_needed(Rule::Gate, Some(reckless), Violation::TwoWriters);
}

#[test]
fn behind_the_gate_it_does_none() {
    holds(200, Setup { without: None, plug_in: Some(reckless) });
}
