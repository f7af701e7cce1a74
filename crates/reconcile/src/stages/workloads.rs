//! Creates each shard's StatefulSet, and brings corrections of the spec to pods that could not start.
//!
//! A template spreads to any pod that is re-created, so a shard that serves keeps the one it has.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::workload::storage;

use super::obstructed;
use crate::memory::Sign;
use crate::snapshot::{Member, Shard, Workload};
use crate::{Snapshot, Step, Verdict};

const STUCK: Duration = Duration::from_secs(15);

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let Ok(revision) = &snapshot.revision else { return Vec::new() };
    let each = |shard: &Shard| match &shard.workload {
        Err(obstacle) => vec![obstructed(
            &format!("StatefulSet {}", snapshot.blueprint.shard_name(shard.index)),
            *obstacle,
        )],
        Ok(None) if snapshot.secrets.mountable => {
            vec![Verdict::act(Step::CreateWorkload { shard: shard.index }, "it is missing")]
        }
        Ok(None) => Vec::new(),
        Ok(Some(workload)) => match update(snapshot, shard, workload, revision) {
            Some(verdict) => vec![verdict],
            None => shard.kept().flat_map(|member| replace(snapshot, member, workload)).collect(),
        },
    };
    snapshot.shards.iter().flat_map(each).collect()
}

fn update(
    snapshot: &Snapshot,
    shard: &Shard,
    workload: &Workload,
    revision: &str,
) -> Option<Verdict> {
    let (blueprint, formed) = (&snapshot.blueprint, snapshot.is_formed());
    let (index, uid) = (shard.index, workload.uid.clone());
    if !workload.owned {
        return Some(Verdict::act(
            Step::AdoptWorkload { shard: index, uid },
            "it has our labels and no owner",
        ));
    }
    if workload.storage != storage(blueprint) {
        return Some(match formed {
            true => held(
                "spec.persistence has changed, and this operator cannot change the volumes of a running cluster",
            ),
            false => Verdict::act(
                Step::DeleteWorkload { shard: index, uid },
                "its claim template is immutable, and it holds no data",
            ),
        });
    }
    let is_stuck = shard.kept().any(Member::cannot_start);
    if workload.revision == revision
        && !(is_stuck && workload.agent_image != blueprint.agent_image())
    {
        return None;
    }
    // A drain leaves a pod unschedulable for a moment too.
    let stays_stuck = |member: &Member| {
        member.cannot_start() && snapshot.has_lasted(Sign::NotRunning(member.id), STUCK)
    };
    // Whatever a pod runs well is safe, so a revert always gets through.
    let mut well = snapshot.shards.iter().flat_map(|shard| snapshot.in_sync(shard));
    let is_proven =
        well.any(|member| member.pod.as_ref().is_some_and(|pod| pod.revision == revision));
    let is_wanted =
        (is_proven || shard.kept().any(stays_stuck)) && workload.image == blueprint.image();
    Some(match !formed || is_wanted {
        true => Verdict::act(Step::WriteTemplate { shard: index, uid }, "the spec has changed"),
        false => held(
            "The change needs the pods to restart, and this operator does not restart a running cluster",
        ),
    })
}

fn held(evidence: &str) -> Verdict {
    Verdict::blocked(
        Finding::new(reason::CHANGE_HELD, evidence)
            .fix("Revert the change. The cluster keeps serving as it is."),
    )
}

/// Replaces a pod or an unbound claim that was made from an earlier spec.
fn replace(snapshot: &Snapshot, member: &Member, workload: &Workload) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    let old_claim = member.claim.as_ref().filter(|claim| {
        claim.storage.is_some() && claim.storage != workload.storage && !claim.terminating
    });
    match old_claim {
        Some(claim) if claim.bound => {
            let (name, has) = (
                snapshot.blueprint.claim_name(member.id),
                claim.storage.as_deref().unwrap_or_default(),
            );
            let evidence = format!("Claim {name} keeps the {has} that it was made with");
            verdicts.push(Verdict::warn(
                Finding::new(reason::CHANGE_HELD, evidence)
                    .fix("Rebuild the member to replace it."),
            ));
        }
        Some(claim) => {
            let step = Step::DeleteClaim { member: member.id, uid: claim.uid.clone() };
            verdicts.push(Verdict::act(step, "it never bound, and the spec has changed"));
        }
        None => {}
    }
    let Some(pod) = member.pod.as_ref().filter(|pod| !pod.terminating) else { return verdicts };
    let is_old = pod.revision != workload.revision
        || (member.cannot_start() && pod.agent_image != workload.agent_image);
    if old_claim.is_some_and(|claim| !claim.bound)
        || (is_old && !(snapshot.is_formed() && member.is_running()))
    {
        let step = Step::DeletePod { member: member.id, uid: pod.uid.clone() };
        verdicts.push(Verdict::act(step, "it serves nothing, and the spec has changed"));
    } else if is_old {
        let evidence = format!("Pod {} still runs the earlier spec", member.name);
        verdicts.push(Verdict::blocked(
            Finding::new(reason::CHANGE_HELD, evidence)
                .fix("Delete the pod once its shard is whole."),
        ));
    }
    verdicts
}

impl Member {
    fn cannot_start(&self) -> bool {
        self.view().is_none() && self.pod.as_ref().is_some_and(|pod| pod.trouble.is_some())
    }
}
