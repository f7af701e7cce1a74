//! How many pods each shard has: those of the spec, and a spare beside one that is stranded or is to be replaced.

use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;

use crate::facts::{Facts, Rollout};
use crate::failover::{Purpose, switchover_candidate};
use crate::snapshot::{Member, PodError, Shard, StatefulSet, Timer};
use crate::stages::failover::switchover::{await_candidate, switch_to};
use crate::stages::storage::pvcs;
use crate::step::{Step, Verdict};

/// A pod whose volume ties it to a node may be unschedulable for just as long as a reboot takes.
const TIED_TIMEOUT: Duration = Duration::from_secs(30);

pub fn grow(facts: &Facts) -> Vec<Verdict> {
    let rollout = facts.rollout();
    let each = |shard: &Shard| {
        let (size, why) = wanted(facts, rollout, shard);
        let stateful_set = shard.stateful_set().filter(|stateful_set| stateful_set.size < size)?;
        let conflicts = pvcs::clear(facts, shard, size, |_| false);
        // Beside damaged files, a kept PVC that is in the way may be the best that is left.
        let is_fetching = shard
            .members
            .iter()
            .any(|member| member.id.ordinal >= stateful_set.size && member.has_volume());
        let is_damaged = !is_fetching
            && facts.primary(shard).is_none()
            && shard.members.iter().flat_map(|member| &member.agent).any(|agent| agent.damaged);
        match conflicts.is_empty() {
            true => Some(vec![Verdict::act(resize(facts, shard, stateful_set, size), why)]),
            false => (!is_damaged).then_some(conflicts),
        }
    };
    // A drained shard that has hibernated, and cannot be removed yet, may be waited for.
    let is_asleep = |shard: &&Shard| {
        !shard.wanted
            && facts.is_empty_shard(shard)
            && !facts.holds_nothing(shard)
            && shard.stateful_set().is_some_and(|stateful_set| stateful_set.size == 0)
    };
    facts
        .active_shards()
        .chain(facts.shards.iter().filter(is_asleep))
        .filter_map(each)
        .flatten()
        .collect()
}

pub fn shrink(facts: &Facts) -> Vec<Verdict> {
    let rollout = facts.rollout();
    let each = |shard: &Shard| {
        let stateful_set = shard
            .stateful_set()
            .filter(|stateful_set| stateful_set.size > wanted(facts, rollout, shard).0)?;
        remove_highest(facts, shard, stateful_set)
    };
    facts.active_shards().filter(|shard| !facts.is_shrinking_held(shard)).filter_map(each).collect()
}

fn wanted(facts: &Facts, rollout: Option<&Rollout>, shard: &Shard) -> (u8, String) {
    let regular = facts.blueprint.members_per_shard();
    let is_in_doubt = facts.primary(shard).is_none_or(|(primary, view)| {
        shard.is_role_unconfirmed(primary, view) && !primary.is_terminating()
    });
    // Kept volumes can outnumber the spec's pods, and any of them may hold the newest data.
    let surplus =
        shard.members.iter().rfind(|member| member.has_volume() && member.id.ordinal >= regular);
    if let Some(member) = surplus
        && (is_in_doubt || facts.has_unknown_slot_owner())
        && !facts.accepts_loss(shard)
        && !facts.holds_nothing(shard)
    {
        let why = format!("the volume of {} may hold the newest data", member.name);
        return (member.id.ordinal + 1, why);
    }
    let copies = facts.in_sync(shard).filter(|member| member.id.ordinal < regular).count();
    let has_spare = shard.stateful_set().is_some_and(|stateful_set| stateful_set.size > regular);
    if let Some(only) = shard.kept().next().filter(|only| regular == 1 && facts.is_stale(only)) {
        let is_turn = rollout.is_some_and(|rollout| rollout.reaches(shard))
            && (facts.has_current_template(shard) || facts.changes_persistence(shard));
        if has_spare || (is_turn && copies == 1 && !facts.holds_nothing(shard)) {
            return (2, format!("pod {} is to be replaced, and has the only copy", only.name));
        }
    }
    let stranded = shard
        .members
        .iter()
        .find(|member| member.id.ordinal < regular && is_stranded(facts, member));
    match stranded.filter(|_| regular > 1 && (copies == 1 || (has_spare && copies == 0))) {
        Some(member) => (
            regular + 1,
            format!(
                "pod {} is stuck on an unreachable node, and the shard has one copy left",
                member.name
            ),
        ),
        None => (regular, "the spec asks for it".to_owned()),
    }
}

fn is_stranded(facts: &Facts, member: &Member) -> bool {
    let is_unschedulable = member
        .pod
        .as_ref()
        .is_some_and(|pod| matches!(pod.error, Some(PodError::Unschedulable(_))));
    facts.is_on_lost_node(member)
        || (is_unschedulable
            && member.has_volume()
            && facts.has_lasted(Timer::NotRunning(member.id), TIED_TIMEOUT))
}

fn remove_highest(facts: &Facts, shard: &Shard, stateful_set: &StatefulSet) -> Option<Verdict> {
    let leaving = shard.kept().last()?;
    let others_are_in_sync = shard
        .kept()
        .all(|member| member.id == leaving.id || facts.is_in_sync_and_staying(shard, member));
    let primary = facts.primary(shard).map(|(primary, _)| primary.id);
    if !facts.holds_nothing(shard)
        && (primary.is_none()
            || (facts.is_in_sync_and_staying(shard, leaving) && !others_are_in_sync))
    {
        let evidence = format!(
            "Pod {} is removed once the other members of shard {} are in sync",
            leaving.name, shard.index
        );
        return Some(Verdict::wait(Finding::new(reason::RESIZING, evidence)));
    }
    // The budget of a smaller shard would let the primary be evicted too, and switch over to it.
    if primary != Some(leaving.id) && may_be_losing_its_volume(facts, leaving) {
        let evidence = format!("Pod {} is removed once it has stopped", leaving.name);
        return Some(Verdict::wait(Finding::new(reason::RESIZING, evidence)));
    }
    Some(match primary == Some(leaving.id) && !facts.holds_nothing(shard) {
        true => match switchover_candidate(facts, shard, Purpose::RemovePrimary) {
            Ok(candidate) => {
                switch_to(facts, candidate, format!("pod {} is leaving", leaving.name))
            }
            Err(lack) => await_candidate(reason::RESIZING, shard, lack),
        },
        false => Verdict::act(
            resize(facts, shard, stateful_set, stateful_set.size - 1),
            "the shard has more pods than it needs",
        ),
    })
}

/// A rebuild deletes the pod and then its PVC, which the watch shows later.
fn may_be_losing_its_volume(facts: &Facts, member: &Member) -> bool {
    let is_requested =
        facts.requests.get(&Request::Rebuild).is_some_and(|name| name.trim() == member.name);
    member.view().is_some() && member.pvc.is_some() && (is_requested || member.is_terminating())
}

fn resize(facts: &Facts, shard: &Shard, stateful_set: &StatefulSet, to: u8) -> Step {
    let spare = to > stateful_set.size.max(facts.blueprint.members_per_shard())
        && !shard.members.iter().any(|member| member.id.ordinal + 1 == to && member.has_volume());
    Step::Resize {
        shard: shard.index,
        uid: stateful_set.uid.clone(),
        from: stateful_set.size,
        to,
        spare,
    }
}
