//! Brings each shard's pod template to the spec, as far as the change may spread, and replaces
//! outdated pods that serve nothing.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::workload::storage;

use crate::rollout::Rollout;
use crate::snapshot::{Member, Shard, Trouble, Workload};
use crate::{Snapshot, Step, Verdict};

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some(rollout) = snapshot.rollout() else { return Vec::new() };
    let mut verdicts = Vec::from_iter(rollout.objection.clone());
    verdicts.extend(progress(snapshot, &rollout));
    // A drained shard that cannot be removed yet may be waited for, so its pods must be able to run too.
    for shard in
        snapshot.shards.iter().filter(|shard| shard.wanted || !snapshot.holds_nothing(shard))
    {
        let Some(workload) = shard.workload().filter(|workload| workload.owned) else { continue };
        match update(snapshot, &rollout, shard, workload) {
            Some(verdict) => verdicts.push(verdict),
            None if rollout.reaches(shard) && snapshot.has_current_template(shard) => {
                verdicts.extend(
                    shard.kept().filter_map(|member| replace_idle(snapshot, shard, member)),
                );
            }
            // The StatefulSet is replaced only when whole, so a failed canary goes back to its template.
            None if snapshot.changes_persistence(shard) => {
                let is_astray = |member: &&Member| {
                    member.pod.as_ref().is_some_and(|pod| pod.make != workload.template)
                };
                verdicts.extend(
                    shard
                        .kept()
                        .filter(is_astray)
                        .filter_map(|member| replace_idle(snapshot, shard, member)),
                );
            }
            None => {}
        }
    }
    verdicts
}

fn progress(snapshot: &Snapshot, rollout: &Rollout<'_>) -> Option<Verdict> {
    let left = snapshot.members().filter(|member| snapshot.is_stale(member)).count();
    let evidence = match rollout.canary {
        Some(canary) => format!(
            "Pod {} has the change first, and {left} more follow once it is in sync",
            canary.name
        ),
        None => format!("Pods are replaced in turn, with {left} to go"),
    };
    (left > 0 && snapshot.is_formed())
        .then(|| Verdict::wait(Finding::new(reason::ROLLING, evidence)))
}

fn update(
    snapshot: &Snapshot,
    rollout: &Rollout<'_>,
    shard: &Shard,
    workload: &Workload,
) -> Option<Verdict> {
    let (index, uid) = (shard.index, workload.uid.clone());
    let has_old_claims = workload.storage != storage(&snapshot.blueprint);
    let release = || {
        let step = Step::ReleaseWorkload { shard: index, uid: uid.clone() };
        may_release(snapshot, shard, workload)
            .then(|| Verdict::act(step, "its claim template is immutable"))
    };
    // No pod changes, so this waits for no canary. It may be what the canary needs.
    if has_old_claims
        && snapshot.has_current_template(shard)
        && !workload.on_trial
        && !snapshot.holds_nothing(shard)
        && rollout.objection.is_none()
    {
        return release();
    }
    if !rollout.reaches(shard) {
        let step = Step::RestoreTemplate { shard: index, uid };
        return workload.on_trial.then(|| {
            Verdict::act(step, "no other pod is to get the change before it has proven itself")
        });
    }
    if has_old_claims && snapshot.holds_nothing(shard) {
        return Some(Verdict::act(
            Step::DeleteWorkload { shard: index, uid },
            "its claim template is immutable, and it holds no data",
        ));
    }
    if snapshot.changes_persistence(shard) {
        return release().or_else(|| mend_without_claims(snapshot, shard, workload));
    }
    if snapshot.has_current_template(shard) && !(workload.on_trial && rollout.is_proven) {
        return None;
    }
    // A newer operator's template may need a newer agent, so only a roll brings it.
    let is_live_change = !workload.on_trial
        && snapshot.is_formed()
        && snapshot
            .edition
            .as_ref()
            .is_ok_and(|edition| edition.revision == workload.template.revision)
        && !shard.kept().any(|member| snapshot.is_stale(member));
    Some(match is_live_change {
        true => Verdict::act(Step::SaveShardSettings { shard: index, uid }, "they are in force"),
        false => {
            let on_trial =
                !rollout.is_proven && snapshot.is_formed() && snapshot.primary(shard).is_some();
            Verdict::act(
                Step::WriteTemplate { shard: index, uid, on_trial },
                "the spec has changed",
            )
        }
    })
}

/// A StatefulSet gets its claims only once its shard is whole, which a template that cannot run would prevent for ever.
fn mend_without_claims(snapshot: &Snapshot, shard: &Shard, workload: &Workload) -> Option<Verdict> {
    let template = &workload.template;
    let fails = |member: &Member| {
        member.cannot_start()
            && member.pod.as_ref().is_some_and(|pod| {
                pod.make == *template && !matches!(pod.trouble, Some(Trouble::Unschedulable(_)))
            })
    };
    shard.kept().find(|member| workload.storage.is_none() && fails(member))?;
    let interim = snapshot.blueprint.without_persistence().edition().ok()?;
    let step =
        Step::WriteTemplate { shard: shard.index, uid: workload.uid.clone(), on_trial: false };
    (interim.revision != template.revision || interim.settings_digest != template.settings)
        .then(|| Verdict::act(step, "its pods do not start, and must before they can get volumes"))
}

fn may_release(snapshot: &Snapshot, shard: &Shard, workload: &Workload) -> bool {
    let Some((primary, view)) = snapshot.primary(shard) else {
        // That annotation would be lost with the StatefulSet.
        return workload.deposed.is_none()
            || shard.members.iter().all(|member| snapshot.is_accounted_for(member));
    };
    let is_lined_up = shard.kept().count() > 1
        && shard.kept().last().is_some_and(|last| last.id == primary.id)
        && shard.kept().all(|member| snapshot.is_well(shard, member));
    !shard.questions(primary, view)
        && (is_lined_up || workload.storage.is_some() || !snapshot.lacks_claims(shard))
}

fn replace_idle(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Option<Verdict> {
    let pod = member.pod.as_ref().filter(|pod| !pod.terminating && snapshot.is_stale(member))?;
    // One that is merely starting is left to the roll: it may be a primary on its way back.
    let is_idle = snapshot.holds_nothing(shard) || (member.cannot_start() && !member.is_running());
    let step = Step::DeletePod { member: member.id, uid: pod.uid.clone() };
    is_idle.then(|| Verdict::act(step, "it serves nothing, and the spec has changed"))
}
