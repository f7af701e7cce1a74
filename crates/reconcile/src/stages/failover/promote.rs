//! Finds a primary for a shard that has lost its own, where neither Valkey nor an agent can.

use std::fmt::Display;

use valkey_operator_api::{VanishedPod, reason};
use valkey_operator_contract::Command;
use valkey_operator_contract::timing::{OVERDUE, POD_RETURN};
use valkey_operator_plan::Finding;
use valkey_topology::{NodeView, Operation, planner};

use super::primary_record;
use crate::facts::Facts;
use crate::failover::{self, Decision, Wait, describe_wait};
use crate::snapshot::{Member, Shard, StatefulSet, Timer};
use crate::stages::verdicts::{accept_loss_command, blocked_after};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    if !facts.is_formed() {
        return Vec::new();
    }
    // A shard that has left the spec is not removed while a move to it may be open.
    let holds_up_move = |shard: &&Shard| {
        !shard.wanted
            && facts.is_empty_shard(shard)
            && facts.is_moving_slots()
            && shard.members.iter().any(Member::is_start_blocked)
    };
    let shards = facts.active_shards().chain(facts.shards.iter().filter(holds_up_move));
    let without_primary = shards.filter(|shard| facts.primary(shard).is_none());
    // An agent cannot tell a shard that has no slots from one whose primary is away.
    let blocked_for_nothing = facts
        .active_shards()
        .filter(|shard| facts.holds_nothing(shard))
        .flat_map(|shard| &shard.members)
        .filter(|member| member.is_start_blocked());
    without_primary
        .flat_map(|shard| fail_over(facts, shard))
        .chain(
            blocked_for_nothing.filter_map(|member| allow_start(member, "its shard holds no data")),
        )
        .collect()
}

fn fail_over(facts: &Facts, shard: &Shard) -> Vec<Verdict> {
    match failover::decide(facts, shard) {
        Decision::Promote(member, view) if facts.is_replication_mode() => {
            let why = "the shard has no primary, and this is the best candidate";
            Vec::from_iter(
                primary_record::promote(shard, member, view).map(|step| Verdict::act(step, why)),
            )
        }
        Decision::Promote(member, view) => promote(facts, shard, member, view),
        Decision::DetachReplicas => primary_record::detach(shard),
        Decision::AllowStart(member) => {
            Vec::from_iter(allow_start(member, "no other member has a copy"))
        }
        Decision::RevokeWriteLease(epoch) => {
            let revoke = |set: &StatefulSet| {
                let step = Step::RevokeWriteLease {
                    shard: shard.index,
                    uid: set.uid.clone(),
                    epoch: Some(epoch),
                };
                Verdict::act(step, "its primary is gone")
            };
            let missing =
                || failing_over(facts, shard, "its StatefulSet, until that is created again");
            vec![shard.stateful_set().map_or_else(missing, revoke)]
        }
        Decision::Wait(wait) => Vec::from_iter(explain(facts, shard, wait)),
    }
}

fn promote(facts: &Facts, shard: &Shard, member: &Member, view: &NodeView) -> Vec<Verdict> {
    let act = |operation, why: &str| Verdict::act(Step::operate(member, view, operation), why);
    if view.follows().is_some() {
        let why = "its primary is dead or fenced, and this is the best candidate";
        return vec![act(Operation::Failover(failover::failover_kind(facts, shard)), why)];
    }
    let slots = facts.slots_of(shard);
    if slots.is_empty() {
        return vec![failing_over(
            facts,
            shard,
            "the other shards, until it is known which slots are its own",
        )];
    }
    let is_first_claim = facts.slot_owner(shard).is_none() && view.nodes.peers().next().is_none();
    let operations = match is_first_claim {
        true => planner::bootstrap(view, u64::from(shard.index) + 1, slots),
        false => planner::reclaim(view, slots),
    };
    operations
        .into_iter()
        .map(|operation| act(operation, "no node that is left owns the shard's slots"))
        .collect()
}

/// A wait for a pod needs a person once the pod has had time to come back.
fn explain(facts: &Facts, shard: &Shard, wait: Wait<'_>) -> Option<Verdict> {
    let command = accept_loss_command(facts, shard.index);
    let price = match wait {
        Wait::MayBeWriting(_) => "if it is dead, continue without it",
        Wait::MayHaveBetterCopy(_) => "accept the loss of its data",
        Wait::MayKnowSlotOwner(_) => "continue without it",
        Wait::DamagedFiles(member) => {
            let why = member.agent.as_ref()?.detail.as_deref()?;
            let evidence = format!("Pod {} does not start its server: {why}", member.name);
            let fix = format!(
                "Repair the files in its /data and delete the pod, or set them aside and start empty with: {command}"
            );
            return Some(Verdict::blocked(Finding::new(reason::START_HELD, evidence).fix(fix)));
        }
        Wait::PrimaryStalled(member) if member.is_silence_explained() => return None,
        // Nobody misses the primary of a shard with no slots.
        _ => return (!facts.is_empty_shard(shard)).then(|| failing_over(facts, shard, wait)),
    };
    let vanished = facts
        .vanished_pods(shard)
        .next()
        .filter(|_| matches!(wait, Wait::MayBeWriting(_)) && facts.is_single_shard());
    let pod = if vanished.is_some() { "the primary" } else { "that pod" };
    let replica = vanished.map_or_else(String::new, |VanishedPod { name, node, .. }| {
        format!("An earlier pod {name} may still be its replica. If you are certain that node {node} is powered off, taint it node.kubernetes.io/out-of-service. ")
    });
    let finding = Finding::new(reason::SHARD_UNAVAILABLE, describe_wait(shard, wait))
        .fix(format!("{replica}Bring {pod} back, or {price} with: {command}"));
    Some(blocked_after(facts, Timer::NoPrimary(shard.index), POD_RETURN, finding))
}

fn failing_over(facts: &Facts, shard: &Shard, wait: impl Display) -> Verdict {
    let finding = Finding::new(reason::FAILING_OVER, describe_wait(shard, wait));
    blocked_after(facts, Timer::NoPrimary(shard.index), OVERDUE, finding)
}

fn allow_start(member: &Member, why: &str) -> Option<Verdict> {
    let agent = member.agent.as_ref()?;
    let command = Command::AllowStart { boot: agent.boot, clock_ms: agent.clock_ms };
    Some(Verdict::act(Step::CommandAgent { member: member.id, command }, why))
}
