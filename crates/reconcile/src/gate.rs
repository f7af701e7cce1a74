//! The last word on every step.

mod cluster_mode;
mod replication_mode;

use valkey_operator_api::reason;
use valkey_operator_contract::{Command, MemberId};
use valkey_operator_plan::{Finding, Gate};
use valkey_operator_resources::job::JobKind;
use valkey_topology::planner::{DiskState, NoCandidate, choose_candidate};
use valkey_topology::{Failover, NodeView, Operation};

use crate::facts::{Facts, Review, require};
use crate::failover::{self, Decision, may_confirm_primary, may_renew_write_lease, pause};
use crate::snapshot::{Member, PrimaryRecord, Shard};
use crate::step::Step;

/// Reviews every step, those of plug-in stages too.
///
/// It keeps the last copy, never removes or forgets a slot owner, and allows one disruption per shard
/// at a time. Only replicas are ever removed, so the voting majority stays.
#[derive(Clone, Copy, Debug)]
pub struct SafetyGate;

pub(crate) const NOT_THE_CANDIDATE: &str =
    "the primary may be alive, or another member may have a better copy";

impl Gate<Facts, Step> for SafetyGate {
    fn review(&self, facts: &Facts, accepted: &[&Step], step: &Step) -> Result<(), Finding> {
        if facts.blueprint.spec.paused && !pause::allows(facts, step) {
            return Err(pause::refusal());
        }
        one_at_a_time(facts, accepted, step).and_then(|()| review_step(facts, step)).map_err(
            |why| Finding::new(reason::UNSAFE_STEP, format!("It is not safe to {step}: {why}")),
        )
    }
}

/// The running members that a step takes away, promotes, or moves slots with.
fn disrupted(facts: &Facts, step: &Step) -> impl Iterator<Item = MemberId> {
    let members = match *step {
        Step::Operate { member, operation: Operation::Migrate { to, .. }, .. } => {
            [Some(member), facts.member_with(to).map(|(target, _)| target.id)]
        }
        Step::MoveKeys { from: (from, _), to: (to, _), .. } => [Some(from), Some(to)],
        Step::DeletePod { member, .. }
        | Step::EvictPod { member, .. }
        | Step::DeletePvc { member, .. }
        | Step::Operate { member, operation: Operation::Failover(_), .. } => [Some(member), None],
        Step::RecordPrimary { record: PrimaryRecord { candidate: Some(ordinal), .. }, .. } => {
            [Some(MemberId { shard: 0, ordinal }), None]
        }
        Step::CommandAgent { command: Command::SwitchOver { candidate, .. }, .. } => {
            [Some(MemberId { shard: 0, ordinal: candidate }), None]
        }
        Step::Resize { shard, from, to, .. } if to < from => {
            [Some(MemberId { shard, ordinal: to }), None]
        }
        _ => [None, None],
    };
    members.into_iter().flatten().filter(|id| facts.member(*id).is_some_and(Member::is_running))
}

fn is_removal(step: &Step) -> bool {
    matches!(
        step,
        Step::DeletePod { .. }
            | Step::EvictPod { .. }
            | Step::DeletePvc { .. }
            | Step::Resize { .. }
    )
}

fn one_at_a_time(facts: &Facts, accepted: &[&Step], step: &Step) -> Review {
    let is_rescue = matches!(
        step,
        Step::Operate { operation: Operation::Failover(Failover::Takeover | Failover::Force), .. }
            | Step::RecordPrimary { .. }
    );
    disrupted(facts, step).filter(|_| facts.is_formed()).try_for_each(|target| {
        for earlier in accepted {
            for other in disrupted(facts, earlier).filter(|other| other.shard == target.shard) {
                require(other == target, "another member of the shard is being changed")?;
                require(
                    is_removal(earlier) == is_removal(step),
                    "it is both to be removed, and to get slots or be promoted",
                )?;
            }
        }
        require(is_rescue || !facts.is_switching(target.shard), "a switchover is under way")
    })
}

fn review_step(facts: &Facts, step: &Step) -> Review {
    let find =
        |id: MemberId| facts.shard(id.shard).zip(facts.member(id)).ok_or("there is no such member");
    match step {
        Step::DeleteStatefulSet { shard, .. } => require(
            facts.shard(*shard).is_some_and(|shard| facts.holds_nothing(shard)),
            "the shard may hold data",
        ),
        Step::Resize { to: 0, .. } if facts.is_hibernating() => Ok(()),
        Step::MoveKeys { from: (from, _), to: (to, _), slots } => {
            cluster_mode::may_move(facts, *from, *to, slots)
        }
        Step::Resize { shard, from, to, .. } => (*to..*from).try_for_each(|ordinal| {
            let (shard, member) = find(MemberId { shard: *shard, ordinal })?;
            require(from - to == 1, "members leave one at a time")?;
            may_stop(facts, shard, member)
        }),
        Step::DeletePod { member, .. } | Step::EvictPod { member, .. } => {
            let (shard, member) = find(*member)?;
            if member.is_running() { may_stop(facts, shard, member) } else { Ok(()) }
        }
        Step::DeletePvc { member, .. } | Step::RetirePvc { member, retired: true, .. } => {
            let (shard, member) = find(*member)?;
            if member.has_volume() && !(facts.is_formed() && facts.holds_nothing(shard)) {
                facts.may_discard(shard, member)
            } else {
                Ok(())
            }
        }
        Step::RecordPrimary { record, .. } => {
            replication_mode::may_record(facts, facts.shard(0).ok_or("there is no shard")?, record)
        }
        Step::MarkPvc { member, record, .. } => {
            let (shard, member) = find(*member)?;
            require(
                shard.is_recorded(member) && shard.stored_record() == Some(record),
                "that is not the record",
            )
        }
        Step::Route { member, routing, .. } => {
            let (shard, member) = find(*member)?;
            require(
                !routing.is_primary() || member.routing().is_primary() || shard.is_recorded(member),
                "it is not the recorded primary",
            )
        }
        Step::ChangeRole { member, change, .. } => {
            let (shard, member) = find(*member)?;
            replication_mode::may_change_role(facts, shard, member, change)
        }
        Step::Operate { member, operation, .. } => {
            require(!facts.is_replication_mode(), "cluster mode is off")?;
            let (shard, member) = find(*member)?;
            cluster_mode::may_operate(
                facts,
                shard,
                member,
                member.view().ok_or("it does not answer")?,
                operation,
            )
        }
        Step::CommandAgent { member, command } => {
            let (shard, member) = find(*member)?;
            may_command(facts, shard, member, *command)
        }
        Step::CreateJob(job) => match job.kind() {
            JobKind::Restore => {
                require(facts.is_restoring(), "clients may have written to this cluster")
            }
            JobKind::Copy => {
                require(facts.is_copier_allowed(), "clients may have written to this cluster")
            }
            JobKind::Check | JobKind::Drill | JobKind::Compare => Ok(()),
        },
        Step::DeleteCheckpoints { .. } => {
            require(!facts.is_copier_allowed(), "the copier goes on from them")
        }
        Step::DeleteJob { .. }
        | Step::StartBackup { .. }
        | Step::WriteSecrets(_)
        | Step::Apply(_)
        | Step::Remove(_)
        | Step::CreateStatefulSet { .. }
        | Step::AdoptStatefulSet { .. }
        | Step::WriteTemplate { .. }
        | Step::OrphanStatefulSet { .. }
        | Step::RestoreTemplate { .. }
        | Step::SaveShardSettings { .. }
        | Step::MarkForRestart { .. }
        | Step::Configure { .. }
        | Step::SavePodSettings { .. }
        | Step::GrowPvc { .. }
        | Step::RetirePvc { retired: false, .. }
        | Step::OwnPvc { .. }
        | Step::CopyFunctions { .. }
        | Step::RevokeWriteLease { .. }
        | Step::RefreshMounts { .. }
        | Step::Disconnect { .. }
        | Step::CloseRequest { .. } => Ok(()),
    }
}

fn may_stop(facts: &Facts, shard: &Shard, member: &Member) -> Review {
    if facts.holds_nothing(shard) { Ok(()) } else { facts.may_discard(shard, member) }
}

pub(crate) fn may_switch_to(facts: &Facts, shard: &Shard, member: &Member) -> Review {
    let (primary, view) = facts.primary(shard).ok_or("the shard has no primary")?;
    require(facts.is_in_sync_and_staying(shard, member), "it is not a replica in sync")?;
    let least = if primary.is_terminating() { DiskState::Failing } else { DiskState::Rewriting };
    let only = member.view().map(|replica| ((), replica, member.disk_state()));
    choose_candidate(view, only, least).map_err(|lack| match lack {
        NoCandidate::NotInSync => "it is not a replica in sync",
        NoCandidate::DiskFailing | NoCandidate::Rewriting => "it cannot write its data to disk",
        NoCandidate::UnknownPrimaries => "it has not met every primary",
    })
}

pub(crate) fn may_copy(
    facts: &Facts,
    shard: &Shard,
    replica: &NodeView,
    primary: &NodeView,
) -> Review {
    let is_loss = replica.info.keys > 0
        && primary.info.keys == 0
        && !primary.info.shares_history(&replica.info.position.replication_id);
    require(
        !is_loss || facts.accepts_loss(shard),
        "it has keys and the primary has none; rebuild it to discard them",
    )
}

fn may_command(facts: &Facts, shard: &Shard, member: &Member, command: Command) -> Review {
    let as_primary = facts.primary(shard).filter(|(primary, _)| primary.id == member.id);
    let allowed = match command {
        Command::AllowStart { .. } => {
            facts.holds_nothing(shard)
                || (facts.primary(shard).is_none()
                    && matches!(failover::decide(facts, shard), Decision::AllowStart(blocked) if blocked.id == member.id))
        }
        Command::ConfirmPrimary { .. } => {
            as_primary.is_some() && may_confirm_primary(facts, shard, member)
        }
        Command::Resync { .. } => {
            return require(
                facts.accepts_loss(shard),
                "the loss of its keys has not been accepted",
            );
        }
        Command::NotePrimary { known, .. } => {
            return require(
                shard.stored_record().is_some_and(|record| record.for_agents() == known),
                "that is not the record",
            );
        }
        Command::SwitchOver { candidate, .. } => {
            require(as_primary.is_some(), "it is not primary")?;
            return may_switch_to(
                facts,
                shard,
                shard.member_at(candidate).ok_or("there is no such member")?,
            );
        }
        Command::StopForwarding { .. } => {
            return require(!member.routing().is_primary(), "the Service routes to it");
        }
        Command::MakeRoom { .. } => true,
        Command::RenewWriteLease { .. } => {
            as_primary.is_some_and(|(_, view)| may_renew_write_lease(facts, shard, member, view))
        }
    };
    require(allowed, "another member may be primary or have a better copy")
}
