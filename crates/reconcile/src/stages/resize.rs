//! How many pods each shard has: those of the spec, and a spare beside one that is stranded.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use super::switch_to;
use crate::memory::Sign;
use crate::snapshot::{Member, Shard, Trouble, Workload};
use crate::{Snapshot, Step, Verdict};

/// A pod whose volume ties it to a node may be unschedulable for just as long as a reboot takes.
const TIED_PATIENCE: Duration = Duration::from_secs(30);

pub fn grow(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let workload = shard.workload()?;
        let (size, why) = wanted(snapshot, shard);
        (workload.size < size).then(|| Verdict::act(resize(shard, workload, size), why))
    };
    snapshot.shards.iter().filter_map(each).collect()
}

pub fn shrink(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let workload = shard.workload()?;
        if workload.size > wanted(snapshot, shard).0 {
            remove_highest(snapshot, shard, workload)
        } else {
            remove_claim(snapshot, shard, workload)
        }
    };
    snapshot.shards.iter().filter_map(each).collect()
}

fn wanted(snapshot: &Snapshot, shard: &Shard) -> (u8, String) {
    let regular = snapshot.blueprint.members_per_shard();
    if snapshot
        .primary(shard)
        .is_none_or(|(primary, view)| shard.questions(primary, view) && !primary.is_terminating())
    {
        // Kept volumes can outnumber the spec's pods, and any of them may hold the newest data.
        let highest = shard
            .members
            .iter()
            .rfind(|member| member.has_volume() && member.id.ordinal >= regular);
        if let Some(member) = highest.filter(|_| !snapshot.accepts_loss(shard)) {
            return (
                member.id.ordinal + 1,
                format!("the volume of {} may hold the best copy", member.name),
            );
        }
    }
    let copies = snapshot.in_sync(shard).filter(|member| member.id.ordinal < regular).count();
    let has_spare = shard.workload().is_some_and(|workload| workload.size > regular);
    let stranded = shard
        .members
        .iter()
        .find(|member| member.id.ordinal < regular && is_stranded(snapshot, member));
    match stranded.filter(|_| regular > 1 && (copies == 1 || (has_spare && copies == 0))) {
        Some(member) => (
            regular + 1,
            format!("pod {} is stranded, and the shard has one copy left", member.name),
        ),
        None => (regular, "the spec asks for it".to_owned()),
    }
}

fn is_stranded(snapshot: &Snapshot, member: &Member) -> bool {
    let is_unschedulable = member
        .pod
        .as_ref()
        .is_some_and(|pod| matches!(pod.trouble, Some(Trouble::Unschedulable(_))));
    snapshot.is_on_lost_node(member)
        || (is_unschedulable
            && member.has_volume()
            && snapshot.has_lasted(Sign::NotRunning(member.id), TIED_PATIENCE))
}

fn remove_highest(snapshot: &Snapshot, shard: &Shard, workload: &Workload) -> Option<Verdict> {
    let leaving = shard.kept().last()?;
    let is_well = |member: &Member| snapshot.is_in_sync(shard, member) && !member.is_terminating();
    let others_are_well = shard.kept().all(|member| member.id == leaving.id || is_well(member));
    let primary = snapshot.primary(shard).map(|(primary, _)| primary.id);
    if snapshot.is_formed() && (primary.is_none() || (is_well(leaving) && !others_are_well)) {
        let evidence = format!(
            "Pod {} is removed once the other members of shard {} are in sync",
            leaving.name, shard.index
        );
        return Some(Verdict::wait(Finding::new(reason::RESIZING, evidence)));
    }
    Some(match primary == Some(leaving.id) {
        true => {
            switch_to(snapshot, shard.kept().next()?, format!("pod {} is leaving", leaving.name))
        }
        false => Verdict::act(
            resize(shard, workload, workload.size - 1),
            "the shard has more pods than it needs",
        ),
    })
}

/// A claim that stayed would bring an old identity back when the shard grows again.
fn remove_claim(snapshot: &Snapshot, shard: &Shard, workload: &Workload) -> Option<Verdict> {
    let gone = shard
        .members
        .iter()
        .filter(|member| member.id.ordinal >= workload.size && member.pod.is_none());
    let mut claims = gone.filter_map(|member| {
        Some((member.id, member.claim.as_ref().filter(|claim| !claim.terminating)?))
    });
    let (member, claim) = claims.next().filter(|_| snapshot.is_whole(shard))?;
    Some(Verdict::act(
        Step::DeleteClaim { member, uid: claim.uid.clone() },
        "its member has left, and the shard is whole",
    ))
}

fn resize(shard: &Shard, workload: &Workload, to: u8) -> Step {
    Step::Resize { shard: shard.index, uid: workload.uid.clone(), from: workload.size, to }
}
