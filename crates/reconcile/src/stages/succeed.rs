//! Finds a primary for a shard that has lost its own, where neither Valkey nor an agent can.

use valkey_operator_api::reason;
use valkey_operator_contract::Command;
use valkey_operator_plan::Finding;
use valkey_topology::{Failover, NodeView, Operation, planner};

use super::{OVERDUE, POD_RETURN, accept_loss_command, blocked_after, lead};
use crate::memory::Sign;
use crate::snapshot::{Member, Shard};
use crate::succession::Succession;
use crate::{Snapshot, Step, Verdict};

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    if !snapshot.is_formed() {
        return Vec::new();
    }
    let leaderless = snapshot.standing().filter(|shard| snapshot.primary(shard).is_none());
    // An agent cannot tell a shard that has no slots from one whose primary is away.
    let held_for_nothing = snapshot
        .standing()
        .filter(|shard| snapshot.holds_nothing(shard))
        .flat_map(|shard| &shard.members)
        .filter(|member| member.is_held());
    leaderless
        .flat_map(|shard| succeed(snapshot, shard))
        .chain(held_for_nothing.filter_map(|member| let_start(member, "its shard holds no data")))
        .collect()
}

fn succeed(snapshot: &Snapshot, shard: &Shard) -> Vec<Verdict> {
    let index = shard.index;
    let undecided = |reason, evidence: String, price: &str| {
        let fix = format!(
            "Bring that pod back, or {price} with: {}",
            accept_loss_command(snapshot, index)
        );
        blocked_after(
            snapshot,
            Sign::Leaderless(index),
            POD_RETURN,
            Finding::new(reason, evidence).fix(fix),
        )
    };
    let verdicts = match snapshot.succession(shard) {
        Succession::Crown(member, view) if snapshot.is_standalone() => {
            Vec::from_iter(lead::promote(shard, member, view).map(|step| {
                Verdict::act(step, "there is no primary, and it has the best copy left")
            }))
        }
        Succession::Detach => lead::detach(shard),
        Succession::Crown(_, view)
            if let Some(witness) = unheard_witness(snapshot, shard, view) =>
        {
            vec![undecided(
                reason::SHARD_UNAVAILABLE,
                format!(
                    "Shard {index} has no primary, and only pod {} may know who had its slots",
                    witness.name
                ),
                "go on without it",
            )]
        }
        Succession::Crown(member, view) => crown(snapshot, shard, member, view),
        Succession::Release(member) => release(snapshot, shard, member).into_iter().collect(),
        Succession::Depose(epoch) => Vec::from_iter(shard.workload().map(|workload| {
            let step = Step::Depose { shard: index, uid: workload.uid.clone(), epoch: Some(epoch) };
            Verdict::act(step, "its primary is gone")
        })),
        Succession::MayBeAlive(member) => vec![undecided(
            reason::SHARD_UNAVAILABLE,
            format!(
                "Shard {index} has no primary in reach, and pod {} may still be taking writes",
                member.name
            ),
            "if it is dead, go on without it",
        )],
        Succession::MayHaveMore(member) => vec![undecided(
            reason::SHARD_UNAVAILABLE,
            format!(
                "Shard {index} has no primary in reach, and pod {} may have its best copy",
                member.name
            ),
            "give its data up",
        )],
        Succession::Pending => Vec::new(),
    };
    if verdicts.is_empty() && !snapshot.is_vacant(shard) {
        let finding =
            Finding::new(reason::FAILING_OVER, format!("Shard {index} is waiting for a primary"));
        return vec![blocked_after(snapshot, Sign::Leaderless(index), OVERDUE, finding)];
    }
    verdicts
}

/// With no claim in sight, a member that does not answer may remember one that would outrank a new one.
fn unheard_witness<'a>(
    snapshot: &'a Snapshot,
    shard: &Shard,
    heir: &NodeView,
) -> Option<&'a Member> {
    let is_blind = heir.follows().is_none()
        && snapshot.claimant(shard).is_none()
        && !snapshot.accepts_loss(shard);
    // A server that starts again finds its `nodes.conf`, even where its data is gone.
    let may_return = |member: &Member| {
        member.view().is_none()
            && !member.is_terminating()
            && (member.is_held() || snapshot.ran_in_this_pod(member))
    };
    // The volumes of a shard that was drained and removed never get a pod again.
    let shards =
        snapshot.shards.iter().filter(|other| other.exists() || !snapshot.is_vacant(other));
    shards
        .flat_map(|other| &other.members)
        .find(|member| is_blind && (snapshot.may_hide_data(member) || may_return(member)))
}

fn crown(snapshot: &Snapshot, shard: &Shard, member: &Member, view: &NodeView) -> Vec<Verdict> {
    let act = |operation, why: &str| Verdict::act(Step::operate(member, view, operation), why);
    if view.follows().is_some() {
        return vec![act(
            Operation::Failover(Failover::Takeover),
            "its primary is dead or fenced, and it has the best copy left",
        )];
    }
    let slots = snapshot.slots_of(shard);
    let is_alone = view.nodes.peers().next().is_none();
    let operations = match snapshot.claimant(shard) {
        _ if slots.is_empty() => Vec::new(),
        // Whoever knows of an old claim must be heard first, or ours would not outrank it.
        Some(claim) if view.info.current_epoch < claim.epoch => Vec::new(),
        None if is_alone => planner::found(view, u64::from(shard.index) + 1, slots),
        Some(_) | None => planner::reclaim(view, slots),
    };
    operations
        .into_iter()
        .map(|operation| act(operation, "no node that is left owns the shard's slots"))
        .collect()
}

/// Damaged files may be all that is left, and may be mended by hand, so only a person gives them up.
fn release(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Option<Verdict> {
    let agent = member.agent.as_ref()?;
    if agent.damaged && !snapshot.accepts_loss(shard) {
        let evidence =
            format!("Pod {} does not start its server: {}", member.name, agent.detail.as_deref()?);
        let command = accept_loss_command(snapshot, shard.index);
        let fix = format!(
            "Mend the files in its /data and delete the pod, or set them aside and start empty with: {command}"
        );
        return Some(Verdict::blocked(Finding::new(reason::START_HELD, evidence).fix(fix)));
    }
    let_start(member, "no other member has a copy")
}

fn let_start(member: &Member, why: &str) -> Option<Verdict> {
    let agent = member.agent.as_ref()?;
    let command = Command::Release { boot: agent.boot, clock_ms: agent.clock_ms };
    Some(Verdict::act(Step::Tell { member: member.id, command }, why))
}
