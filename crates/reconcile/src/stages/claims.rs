//! Each claim's size, and its fate when its member or the whole resource goes.

use std::time::Duration;

use valkey_operator_api::{Fate, Request, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::workload::{Storage, storage};

use super::request_command;
use crate::memory::Sign;
use crate::snapshot::{Claim, Member, Shard};
use crate::{Snapshot, Step, Verdict};

/// Some storage takes hours to grow, and the cluster is well meanwhile.
const GROWTH: Duration = Duration::from_secs(10);

fn claims(shard: &Shard) -> impl Iterator<Item = (&Member, &Claim)> {
    shard.members.iter().filter_map(|member| {
        Some((member, member.claim.as_ref().filter(|claim| !claim.terminating)?))
    })
}

pub fn retention(snapshot: &Snapshot) -> Vec<Verdict> {
    // While adding persistence is held, the claims are an earlier cluster's.
    let are_in_use = snapshot
        .shards
        .iter()
        .filter_map(Shard::workload)
        .any(|workload| workload.storage.is_some())
        || snapshot.members().any(|member| member.claim.as_ref().is_some_and(|claim| claim.owned));
    // Volumes with half of a restore must not be found by the next resource of this name, and taken for its data.
    let owned = (snapshot.blueprint.retention().when_deleted == Some(Fate::Delete)
        || snapshot.is_restoring())
        && are_in_use;
    let wrong = snapshot.shards.iter().flat_map(claims).filter(|(_, claim)| claim.owned != owned);
    let each = |(member, claim): (&Member, &Claim)| {
        let step = Step::OwnClaim { member: member.id, uid: claim.uid.clone(), owned };
        Verdict::act(step, "spec.persistence.retention.whenDeleted or a restore asks for it")
    };
    wrong.map(each).collect()
}

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some(wanted) = storage(&snapshot.blueprint) else { return Vec::new() };
    let mut verdicts = Vec::new();
    for shard in &snapshot.shards {
        for (member, claim) in claims(shard) {
            match &member.pod {
                Some(pod) if pod.mounts_claim && claim.retired => {
                    let step = Step::RetireClaim {
                        member: member.id,
                        uid: claim.uid.clone(),
                        retired: false,
                    };
                    verdicts.push(Verdict::act(step, "its member came back before it was retired"));
                }
                _ if !shard.kept().any(|kept| kept.id == member.id) => {
                    verdicts.extend(dispose(snapshot, shard, member, claim))
                }
                _ if claim.bound && !claim.retired => {
                    verdicts.extend(fit(snapshot, member, claim, &wanted))
                }
                _ if !claim.bound
                    && claim.request != wanted
                    && shard
                        .workload()
                        .is_some_and(|workload| workload.storage.as_ref() == Some(&wanted)) =>
                {
                    let pod =
                        member.pod.as_ref().filter(|pod| pod.mounts_claim && !pod.terminating);
                    let pod =
                        pod.map(|pod| Step::DeletePod { member: member.id, uid: pod.uid.clone() });
                    let steps = [Step::DeleteClaim { member: member.id, uid: claim.uid.clone() }]
                        .into_iter()
                        .chain(pod);
                    verdicts.extend(steps.map(|step| {
                        Verdict::act(step, "the claim never bound, and the spec has changed")
                    }));
                }
                _ => {}
            }
        }
    }
    verdicts
}

fn fit(snapshot: &Snapshot, member: &Member, claim: &Claim, wanted: &Storage) -> Option<Verdict> {
    let name = snapshot.blueprint.claim_name(member.id);
    let held = |evidence: String| {
        let fix =
            format!("To replace it: {}", request_command(snapshot, Request::Rebuild, &member.name));
        Verdict::warn(Finding::new(reason::CHANGE_HELD, evidence).fix(fix))
    };
    if claim.request.bytes < wanted.bytes {
        let step =
            Step::GrowClaim { member: member.id, uid: claim.uid.clone(), bytes: wanted.bytes };
        Some(Verdict::act(step, "spec.persistence.size has been raised"))
    } else if claim.request.bytes > wanted.bytes {
        Some(held(format!(
            "Claim {name} keeps its {} bytes, because a volume cannot shrink",
            claim.request.bytes
        )))
    } else if claim.is_growing() {
        let fix = format!(
            "See kubectl describe pvc {name}. If its storage grows only offline, request a restart."
        );
        let finding = Finding::new(
            reason::VOLUME_GROWING,
            format!("The volume of claim {name} has not grown yet"),
        )
        .fix(fix);
        Some(if snapshot.has_lasted(Sign::Growing(member.id), GROWTH) {
            Verdict::warn(finding)
        } else {
            Verdict::wait(finding)
        })
    } else {
        (claim.request.class != wanted.class)
            .then(|| held(format!("Claim {name} keeps the storage class that it was made with")))
    }
}

/// For the claim of a member that has left, once no data can depend on it.
fn dispose(snapshot: &Snapshot, shard: &Shard, member: &Member, claim: &Claim) -> Option<Verdict> {
    let has_gone = !shard.exists() && snapshot.is_formed() && snapshot.holds_nothing(shard);
    if member.pod.is_some() || !(has_gone || snapshot.is_whole(shard)) {
        return None;
    }
    let was_spare =
        shard.workload().is_some_and(|workload| workload.spare == Some(member.id.ordinal));
    let (member, uid) = (member.id, claim.uid.clone());
    match was_spare
        || !claim.bound
        || snapshot.blueprint.retention().when_scaled == Some(Fate::Delete)
    {
        true => Some(Verdict::act(Step::DeleteClaim { member, uid }, "its member has left")),
        false => (!claim.retired).then(|| {
            Verdict::act(Step::RetireClaim { member, uid, retired: true }, "its member has left")
        }),
    }
}

/// What must happen before the shard can have `size` pods. An old claim would bring an old identity back.
pub fn clear(
    snapshot: &Snapshot,
    shard: &Shard,
    size: u8,
    is_old: impl Fn(&Member) -> bool,
) -> Vec<Verdict> {
    let each = |member: &Member| {
        let claim = member
            .claim
            .as_ref()
            .filter(|claim| claim.retired || claim.terminating || is_old(member))?;
        Some(match claim.terminating {
            true => Verdict::wait(Finding::new(
                reason::APPLYING,
                format!(
                    "The old claim {} is still being deleted",
                    snapshot.blueprint.claim_name(member.id)
                ),
            )),
            false => Verdict::act(
                Step::DeleteClaim { member: member.id, uid: claim.uid.clone() },
                "a new pod needs its name",
            ),
        })
    };
    let from = shard.workload().map_or(0, |workload| workload.size);
    let is_unused = |member: &&Member| member.pod.as_ref().is_none_or(|pod| !pod.mounts_claim);
    shard
        .members
        .iter()
        .filter(|member| (from..size).contains(&member.id.ordinal))
        .filter(is_unused)
        .filter_map(each)
        .collect()
}
