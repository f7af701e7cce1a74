//! How many pods each shard has: those of the spec, and a spare beside one that is stranded or is to be replaced.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use super::{await_files, claims, switch_to};
use crate::memory::Sign;
use crate::rollout::Rollout;
use crate::snapshot::{Member, Shard, Trouble, Workload};
use crate::{Snapshot, Step, Verdict};

/// A pod whose volume ties it to a node may be unschedulable for just as long as a reboot takes.
const TIED_PATIENCE: Duration = Duration::from_secs(30);

pub fn grow(snapshot: &Snapshot) -> Vec<Verdict> {
    let rollout = snapshot.rollout();
    let each = |shard: &Shard| {
        let (size, why) = wanted(snapshot, rollout.as_ref(), shard);
        let workload = shard.workload().filter(|workload| workload.size < size)?;
        let obstacles = claims::clear(snapshot, shard, size, |_| false);
        // Beside damaged files, a kept claim that is in the way may be the best that is left.
        let is_fetching = shard
            .members
            .iter()
            .any(|member| member.id.ordinal >= workload.size && member.has_volume());
        let is_damaged = !is_fetching
            && snapshot.primary(shard).is_none()
            && shard.members.iter().flat_map(|member| &member.agent).any(|agent| agent.damaged);
        match obstacles.is_empty() {
            true => Some(vec![Verdict::act(resize(snapshot, shard, workload, size), why)]),
            false => (!is_damaged).then_some(obstacles),
        }
    };
    // A drained shard that has hibernated, and cannot be removed yet, may be waited for.
    let is_asleep = |shard: &&Shard| {
        !shard.wanted
            && snapshot.is_vacant(shard)
            && !snapshot.holds_nothing(shard)
            && shard.workload().is_some_and(|workload| workload.size == 0)
    };
    snapshot
        .standing()
        .chain(snapshot.shards.iter().filter(is_asleep))
        .filter_map(each)
        .flatten()
        .collect()
}

pub fn shrink(snapshot: &Snapshot) -> Vec<Verdict> {
    let rollout = snapshot.rollout();
    let each = |shard: &Shard| {
        let workload = shard
            .workload()
            .filter(|workload| workload.size > wanted(snapshot, rollout.as_ref(), shard).0)?;
        remove_highest(snapshot, shard, workload)
    };
    snapshot.standing().filter_map(each).collect()
}

fn wanted(snapshot: &Snapshot, rollout: Option<&Rollout<'_>>, shard: &Shard) -> (u8, String) {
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
    if let Some(only) = shard.kept().next().filter(|only| regular == 1 && snapshot.is_stale(only)) {
        let is_turn = rollout.is_some_and(|rollout| rollout.reaches(shard))
            && (snapshot.has_current_template(shard) || snapshot.changes_persistence(shard));
        if has_spare || (is_turn && copies == 1 && !snapshot.holds_nothing(shard)) {
            return (2, format!("pod {} is to be replaced, and has the only copy", only.name));
        }
    }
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
    let others_are_well =
        shard.kept().all(|member| member.id == leaving.id || snapshot.is_well(shard, member));
    let primary = snapshot.primary(shard).map(|(primary, _)| primary.id);
    if !snapshot.holds_nothing(shard)
        && (primary.is_none() || (snapshot.is_well(shard, leaving) && !others_are_well))
    {
        let evidence = format!(
            "Pod {} is removed once the other members of shard {} are in sync",
            leaving.name, shard.index
        );
        return Some(Verdict::wait(Finding::new(reason::RESIZING, evidence)));
    }
    Some(match primary == Some(leaving.id) && !snapshot.holds_nothing(shard) {
        true => match shard.kept().find(|heir| heir.id != leaving.id && heir.has_current_files()) {
            Some(heir) => switch_to(snapshot, heir, format!("pod {} is leaving", leaving.name)),
            None => await_files(reason::RESIZING, shard),
        },
        false => Verdict::act(
            resize(snapshot, shard, workload, workload.size - 1),
            "the shard has more pods than it needs",
        ),
    })
}

fn resize(snapshot: &Snapshot, shard: &Shard, workload: &Workload, to: u8) -> Step {
    let spare = to > workload.size.max(snapshot.blueprint.members_per_shard())
        && !shard.members.iter().any(|member| member.id.ordinal + 1 == to && member.has_volume());
    Step::Resize { shard: shard.index, uid: workload.uid.clone(), from: workload.size, to, spare }
}
