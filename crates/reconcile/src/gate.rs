//! The last word on every step.

mod cluster;
mod standalone;

use valkey_operator_api::reason;
use valkey_operator_contract::{Command, MemberId};
use valkey_operator_plan::{Finding, Gate};
use valkey_topology::{Failover, NodeView, Operation};

use crate::snapshot::{Member, Shard};
use crate::succession::Succession;
use crate::{Lead, Snapshot, Step};

/// Reviews every step, those of plug-in stages too.
///
/// It keeps the last copy, never removes or forgets a slot owner, and allows one disruption per shard
/// at a time. Only replicas are ever removed, so the voting majority stays.
#[derive(Clone, Copy, Debug)]
pub struct SafetyGate;

type Ruling = Result<(), &'static str>;

const NOT_THE_SUCCESSOR: &str =
    "the primary may be alive, or another member may have a better copy";

impl Gate<Snapshot, Step> for SafetyGate {
    fn review(&self, snapshot: &Snapshot, admitted: &[&Step], step: &Step) -> Result<(), Finding> {
        if snapshot.blueprint.spec.paused {
            return Err(Finding::new(
                reason::PAUSED,
                "There is work to do, and spec.paused is set",
            )
            .fix("Remove spec.paused."));
        }
        one_at_a_time(snapshot, admitted, step).and_then(|()| rule_on(snapshot, step)).map_err(
            |why| Finding::new(reason::UNSAFE_STEP, format!("It is not safe to {step}: {why}")),
        )
    }
}

fn require(holds: bool, otherwise: &'static str) -> Ruling {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The running members that a step takes away, promotes, or moves slots with.
fn disrupted(snapshot: &Snapshot, step: &Step) -> impl Iterator<Item = MemberId> {
    let members = match *step {
        Step::Operate { member, operation: Operation::Migrate { to, .. }, .. } => {
            [Some(member), snapshot.member_with(to).map(|(target, _)| target.id)]
        }
        Step::MoveKeys { from: (from, _), to: (to, _), .. } => [Some(from), Some(to)],
        Step::DeletePod { member, .. }
        | Step::EvictPod { member, .. }
        | Step::DeleteClaim { member, .. }
        | Step::Operate { member, operation: Operation::Failover(_), .. } => [Some(member), None],
        Step::Record { lead: Lead { heir: Some(ordinal), .. }, .. } => {
            [Some(MemberId { shard: 0, ordinal }), None]
        }
        Step::Resize { shard, from, to, .. } if to < from => {
            [Some(MemberId { shard, ordinal: to }), None]
        }
        _ => [None, None],
    };
    members.into_iter().flatten().filter(|id| snapshot.member(*id).is_some_and(Member::is_running))
}

fn one_at_a_time(snapshot: &Snapshot, admitted: &[&Step], step: &Step) -> Ruling {
    let is_rescue = matches!(
        step,
        Step::Operate { operation: Operation::Failover(Failover::Takeover | Failover::Force), .. }
            | Step::Record { .. }
    );
    disrupted(snapshot, step).filter(|_| snapshot.is_formed()).try_for_each(|target| {
        let mut others = admitted.iter().flat_map(|step| disrupted(snapshot, step));
        require(
            !others.any(|other| other.shard == target.shard && other != target),
            "another member of the shard is being changed",
        )?;
        require(is_rescue || !snapshot.is_switching(target.shard), "a switchover is under way")
    })
}

fn rule_on(snapshot: &Snapshot, step: &Step) -> Ruling {
    let find = |id: MemberId| {
        snapshot.shard(id.shard).zip(snapshot.member(id)).ok_or("there is no such member")
    };
    match step {
        Step::DeleteWorkload { shard, .. } => require(
            snapshot.shard(*shard).is_some_and(|shard| snapshot.holds_nothing(shard)),
            "the shard may hold data",
        ),
        Step::Resize { to: 0, .. } if snapshot.is_hibernating() => Ok(()),
        Step::MoveKeys { from: (from, _), to: (to, _), slots } => {
            cluster::may_move(snapshot, *from, *to, slots)
        }
        Step::Resize { shard, from, to, .. } => (*to..*from).try_for_each(|ordinal| {
            let (shard, member) = find(MemberId { shard: *shard, ordinal })?;
            require(from - to == 1, "members leave one at a time")?;
            may_stop(snapshot, shard, member)
        }),
        Step::DeletePod { member, .. } | Step::EvictPod { member, .. } => {
            let (shard, member) = find(*member)?;
            if member.is_running() { may_stop(snapshot, shard, member) } else { Ok(()) }
        }
        Step::DeleteClaim { member, .. } | Step::RetireClaim { member, retired: true, .. } => {
            let (shard, member) = find(*member)?;
            if member.has_volume() && !(snapshot.is_formed() && snapshot.holds_nothing(shard)) {
                may_discard(snapshot, shard, member)
            } else {
                Ok(())
            }
        }
        Step::Record { lead, .. } => {
            standalone::may_record(snapshot, snapshot.shard(0).ok_or("there is no shard")?, lead)
        }
        Step::MarkClaim { member, lead, .. } => {
            let (shard, member) = find(*member)?;
            require(
                shard.is_recorded(member) && shard.stored_lead() == Some(lead),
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
            standalone::may_change_role(snapshot, shard, member, change)
        }
        Step::Operate { member, operation, .. } => {
            require(!snapshot.is_standalone(), "cluster mode is off")?;
            let (shard, member) = find(*member)?;
            cluster::may_operate(
                snapshot,
                shard,
                member,
                member.view().ok_or("it does not answer")?,
                operation,
            )
        }
        Step::Tell { member, command } => {
            let (shard, member) = find(*member)?;
            may_tell(snapshot, shard, member, *command)
        }
        Step::CreateRestoreJob(_) => {
            require(snapshot.is_restoring(), "clients may have written to this cluster")
        }
        Step::DeleteRestoreJob { .. }
        | Step::StartBackup { .. }
        | Step::WriteSecrets
        | Step::Apply(_)
        | Step::Remove(_)
        | Step::CreateWorkload { .. }
        | Step::AdoptWorkload { .. }
        | Step::WriteTemplate { .. }
        | Step::ReleaseWorkload { .. }
        | Step::RestoreTemplate { .. }
        | Step::SaveShardSettings { .. }
        | Step::Condemn { .. }
        | Step::Configure { .. }
        | Step::SavePodSettings { .. }
        | Step::GrowClaim { .. }
        | Step::RetireClaim { retired: false, .. }
        | Step::OwnClaim { .. }
        | Step::CopyFunctions { .. }
        | Step::Depose { .. }
        | Step::Nudge { .. }
        | Step::Disconnect { .. }
        | Step::CloseRequest { .. } => Ok(()),
    }
}

fn may_stop(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Ruling {
    if snapshot.holds_nothing(shard) { Ok(()) } else { may_discard(snapshot, shard, member) }
}

pub(crate) fn may_discard(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Ruling {
    let (primary, view) =
        snapshot.primary(shard).ok_or("the shard has no primary, so this may be its best copy")?;
    require(
        member.id != primary.id && !member.view().is_some_and(NodeView::owns_slots),
        "it owns slots",
    )?;
    require(
        view.info.loading.is_none() && !primary.is_terminating(),
        "the primary is starting or stopping",
    )?;
    require(
        primary.is_admitted() && !shard.questions(primary, view),
        "the primary may have been replaced",
    )?;
    require(
        view.info.cluster_ok || snapshot.is_accounted_for(member),
        "the primary has no majority, so this member may have been elected in its place",
    )?;
    let mut working_disks =
        snapshot.in_sync(shard).filter(|one| one.has_working_disk()).map(|one| one.id);
    let has_the_only_one =
        working_disks.next() == Some(member.id) && working_disks.next().is_none();
    require(!(has_the_only_one && member.has_volume()), "it has the shard's only working disk")?;
    let others_are_well =
        shard.kept().all(|other| other.id == member.id || snapshot.is_well(shard, other));
    require(
        others_are_well || !snapshot.is_in_sync(shard, member),
        "another member of the shard is away",
    )
}

fn may_copy(snapshot: &Snapshot, shard: &Shard, replica: &NodeView, primary: &NodeView) -> Ruling {
    let is_loss = replica.info.keys > 0
        && primary.info.keys == 0
        && !primary.info.shares_history(&replica.info.position.replication_id);
    require(
        !is_loss || snapshot.accepts_loss(shard),
        "it has keys and the primary has none; rebuild it to discard them",
    )
}

fn may_tell(snapshot: &Snapshot, shard: &Shard, member: &Member, command: Command) -> Ruling {
    let reigning = snapshot.primary(shard).filter(|(primary, _)| primary.id == member.id);
    let allowed = match command {
        Command::Release { .. } => {
            snapshot.holds_nothing(shard)
                || (snapshot.primary(shard).is_none()
                    && matches!(snapshot.succession(shard), Succession::Release(held) if held.id == member.id))
        }
        Command::Admit { .. } => reigning.is_some() && snapshot.is_undisputed(shard, member),
        Command::Resync { .. } => {
            return require(snapshot.accepts_loss(shard), "nobody has given its keys up");
        }
        Command::Grant { .. } => {
            reigning.is_some_and(|(_, view)| snapshot.may_grant(shard, member, view))
        }
    };
    require(allowed, "another member may be primary or have a better copy")
}
