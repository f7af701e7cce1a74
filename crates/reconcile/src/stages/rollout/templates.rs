//! Brings each shard's pod template to the spec, as far as the change may spread, and replaces
//! outdated pods that serve nothing.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::workload::storage;

use crate::facts::{Facts, Rollout};
use crate::snapshot::{Member, ObjectId, PodError, Shard, StatefulSet};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let Some(rollout) = facts.rollout() else { return Vec::new() };
    let mut verdicts = Vec::from_iter(rollout.blocker.clone());
    verdicts.extend(progress(facts, rollout));
    // A drained shard that cannot be removed yet may be waited for, so its pods must be able to run too.
    for shard in facts.shards.iter().filter(|shard| shard.wanted || !facts.holds_nothing(shard)) {
        let Some(stateful_set) = shard.stateful_set().filter(|stateful_set| stateful_set.owned)
        else {
            continue;
        };
        match update(facts, rollout, shard, stateful_set) {
            Some(verdict) => verdicts.push(verdict),
            None if rollout.reaches(shard) && facts.has_current_template(shard) => {
                verdicts
                    .extend(shard.kept().filter_map(|member| replace_idle(facts, shard, member)));
            }
            // The StatefulSet is replaced only when its shard is fully replicated, so a failed canary goes back to its template.
            None if facts.changes_persistence(shard) => {
                let is_misdirected = |member: &&Member| {
                    member.pod.as_ref().is_some_and(|pod| pod.revision != stateful_set.template)
                };
                verdicts.extend(
                    shard
                        .kept()
                        .filter(is_misdirected)
                        .filter_map(|member| replace_idle(facts, shard, member)),
                );
            }
            None => {}
        }
    }
    verdicts
}

fn progress(facts: &Facts, rollout: &Rollout) -> Option<Verdict> {
    let left = facts.members().filter(|member| facts.is_stale(member)).count();
    let evidence = match &rollout.canary {
        Some(canary) => format!(
            "Pod {} has the change first, and {left} more follow once it is in sync",
            canary
        ),
        None => format!("A rolling update is in progress, with {left} left to replace"),
    };
    (left > 0 && facts.is_formed()).then(|| Verdict::wait(Finding::new(reason::ROLLING, evidence)))
}

fn update(
    facts: &Facts,
    rollout: &Rollout,
    shard: &Shard,
    stateful_set: &StatefulSet,
) -> Option<Verdict> {
    let (index, uid) = (shard.index, stateful_set.uid.clone());
    // What the PVCs themselves refuse would also keep a new StatefulSet from making any.
    let is_metadata_accepted =
        || facts.objects.iter().all(|(id, _)| !matches!(id, ObjectId::MetadataOf(_)));
    let has_old_pvc_template = stateful_set.storage != storage(&facts.blueprint)
        || (stateful_set.has_old_pvc_metadata && is_metadata_accepted());
    let orphan_pods = || {
        let step = Step::OrphanStatefulSet { shard: index, uid: uid.clone() };
        may_orphan(facts, shard, stateful_set)
            .then(|| Verdict::act(step, "its PVC template is immutable"))
    };
    // No pod changes, so this waits for no canary. It may be what the canary needs.
    if has_old_pvc_template
        && facts.has_current_template(shard)
        && !stateful_set.is_canary
        && !facts.holds_nothing(shard)
        && rollout.blocker.is_none()
    {
        return orphan_pods();
    }
    if !rollout.reaches(shard) {
        let step = Step::RestoreTemplate { shard: index, uid };
        return stateful_set.is_canary.then(|| {
            Verdict::act(step, "no other pod is to get the change before the canary is in sync")
        });
    }
    if has_old_pvc_template && facts.holds_nothing(shard) {
        return Some(Verdict::act(
            Step::DeleteStatefulSet { shard: index, uid },
            "its PVC template is immutable, and it holds no data",
        ));
    }
    if facts.changes_persistence(shard) {
        return orphan_pods().or_else(|| fix_template_without_pvcs(facts, shard, stateful_set));
    }
    if facts.has_current_template(shard) && !(stateful_set.is_canary && rollout.is_proven) {
        return None;
    }
    // A newer operator's template may need a newer agent, so only a rolling update brings it.
    let is_live_change = !stateful_set.is_canary
        && facts.is_formed()
        && facts
            .desired
            .as_ref()
            .is_ok_and(|desired| desired.spec_digest == stateful_set.template.spec_digest)
        && !shard.kept().any(|member| facts.is_outdated_pod(member));
    Some(match is_live_change {
        true => {
            Verdict::act(Step::SaveShardSettings { shard: index, uid }, "they have been applied")
        }
        false => {
            let is_canary =
                !rollout.is_proven && facts.is_formed() && facts.primary(shard).is_some();
            Verdict::act(
                Step::WriteTemplate { shard: index, uid, is_canary },
                "the spec has changed",
            )
        }
    })
}

/// A StatefulSet gets its PVCs only once its shard is fully replicated, which a template that cannot run would prevent for ever.
fn fix_template_without_pvcs(
    facts: &Facts,
    shard: &Shard,
    stateful_set: &StatefulSet,
) -> Option<Verdict> {
    let template = &stateful_set.template;
    let fails = |member: &Member| {
        member.cannot_start()
            && member.pod.as_ref().is_some_and(|pod| {
                pod.revision == *template && !matches!(pod.error, Some(PodError::Unschedulable(_)))
            })
    };
    shard.kept().find(|member| stateful_set.storage.is_none() && fails(member))?;
    let interim = facts.blueprint.without_persistence().desired_revision().ok()?;
    let step =
        Step::WriteTemplate { shard: shard.index, uid: stateful_set.uid.clone(), is_canary: false };
    (interim.spec_digest != template.spec_digest || interim.settings_digest != template.settings)
        .then(|| Verdict::act(step, "its pods do not start, and must before they can get volumes"))
}

fn may_orphan(facts: &Facts, shard: &Shard, stateful_set: &StatefulSet) -> bool {
    let Some((primary, view)) = facts.primary(shard) else {
        // That annotation would be lost with the StatefulSet.
        return stateful_set.revoked_epoch.is_none()
            || shard.members.iter().all(|member| facts.is_reachable_or_down(member));
    };
    let is_lined_up = shard.kept().count() > 1
        && shard.kept().last().is_some_and(|last| last.id == primary.id)
        && shard.kept().all(|member| facts.is_in_sync_and_staying(shard, member));
    !shard.is_role_unconfirmed(primary, view)
        && (is_lined_up || stateful_set.storage.is_some() || !facts.lacks_pvcs(shard))
}

fn replace_idle(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let pod = member.pod.as_ref().filter(|pod| !pod.terminating && facts.is_stale(member))?;
    // One that is merely starting is left to the rolling update: it may be a primary on its way back.
    let is_idle = facts.holds_nothing(shard) || (member.cannot_start() && !member.is_running());
    let step = Step::DeletePod { member: member.id, uid: pod.uid.clone() };
    is_idle.then(|| Verdict::act(step, "it serves nothing, and the spec has changed"))
}
