//! Each PVC's size, and its fate when its member or the whole resource goes.

use std::time::Duration;

use valkey_operator_api::{Request, RetentionPolicy, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::workload::{Storage, storage};

use crate::facts::Facts;
use crate::snapshot::{Member, Pvc, Shard, Timer};
use crate::stages::verdicts::request_command;
use crate::step::{Step, Verdict};

/// Some storage takes hours to grow, and the cluster is well meanwhile.
const GROWTH: Duration = Duration::from_secs(10);

fn pvcs(shard: &Shard) -> impl Iterator<Item = (&Member, &Pvc)> {
    shard
        .members
        .iter()
        .filter_map(|member| Some((member, member.pvc.as_ref().filter(|pvc| !pvc.terminating)?)))
}

pub fn retention(facts: &Facts) -> Vec<Verdict> {
    // While adding persistence is held, the PVCs are an earlier cluster's.
    let are_in_use = facts
        .shards
        .iter()
        .filter_map(Shard::stateful_set)
        .any(|stateful_set| stateful_set.storage.is_some())
        || facts.members().any(|member| member.pvc.as_ref().is_some_and(|pvc| pvc.owned));
    // Volumes with half of a first restore must not be found by the next resource of this name, and taken for its data.
    let owned = (facts.blueprint.retention().when_deleted == Some(RetentionPolicy::Delete)
        || (facts.is_restoring() && facts.secrets.in_place_restores.checked.is_none()))
        && are_in_use;
    let wrong = facts.shards.iter().flat_map(pvcs).filter(|(_, pvc)| pvc.owned != owned);
    let each = |(member, pvc): (&Member, &Pvc)| {
        let step = Step::OwnPvc { member: member.id, uid: pvc.uid.clone(), owned };
        Verdict::act(step, "spec.persistence.retention.whenDeleted or a restore asks for it")
    };
    wrong.map(each).collect()
}

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let Some(wanted) = storage(&facts.blueprint) else { return Vec::new() };
    let mut verdicts = Vec::new();
    for shard in &facts.shards {
        for (member, pvc) in pvcs(shard) {
            match &member.pod {
                Some(pod) if pod.mounts_pvc && pvc.retired => {
                    let step =
                        Step::RetirePvc { member: member.id, uid: pvc.uid.clone(), retired: false };
                    verdicts.push(Verdict::act(step, "its member came back before it was retired"));
                }
                _ if !shard.kept().any(|kept| kept.id == member.id) => {
                    verdicts.extend(dispose(facts, shard, member, pvc))
                }
                _ if pvc.bound && !pvc.retired => verdicts.extend(fit(facts, member, pvc, &wanted)),
                _ if !pvc.bound
                    && pvc.request != wanted
                    && shard.stateful_set().is_some_and(|stateful_set| {
                        stateful_set.storage.as_ref() == Some(&wanted)
                    }) =>
                {
                    let pod = member.pod.as_ref().filter(|pod| pod.mounts_pvc && !pod.terminating);
                    let pod =
                        pod.map(|pod| Step::DeletePod { member: member.id, uid: pod.uid.clone() });
                    let steps = [Step::DeletePvc { member: member.id, uid: pvc.uid.clone() }]
                        .into_iter()
                        .chain(pod);
                    verdicts.extend(steps.map(|step| {
                        Verdict::act(step, "the PVC never bound, and the spec has changed")
                    }));
                }
                _ => {}
            }
        }
    }
    verdicts
}

fn fit(facts: &Facts, member: &Member, pvc: &Pvc, wanted: &Storage) -> Option<Verdict> {
    let name = facts.blueprint.pvc_name(member.id);
    let held = |evidence: String| {
        let fix =
            format!("To replace it: {}", request_command(facts, Request::Rebuild, &member.name));
        Verdict::warn(Finding::new(reason::CHANGE_HELD, evidence).fix(fix))
    };
    if pvc.request.bytes < wanted.bytes {
        let step = Step::GrowPvc { member: member.id, uid: pvc.uid.clone(), bytes: wanted.bytes };
        Some(Verdict::act(step, "spec.persistence.size has been raised"))
    } else if pvc.request.bytes > wanted.bytes {
        Some(held(format!(
            "PVC {name} keeps its {} bytes, because a volume cannot shrink",
            pvc.request.bytes
        )))
    } else if pvc.is_growing() {
        let fix = format!(
            "See kubectl describe pvc {name}. If its storage grows only offline, request a restart."
        );
        let finding = Finding::new(
            reason::VOLUME_GROWING,
            format!("The volume of PVC {name} has not grown yet"),
        )
        .fix(fix);
        Some(if facts.has_lasted(Timer::Growing(member.id), GROWTH) {
            Verdict::warn(finding)
        } else {
            Verdict::wait(finding)
        })
    } else {
        (pvc.request.class != wanted.class)
            .then(|| held(format!("PVC {name} keeps the storage class that it was made with")))
    }
}

/// For the PVC of a member that has left, once no data can depend on it.
fn dispose(facts: &Facts, shard: &Shard, member: &Member, pvc: &Pvc) -> Option<Verdict> {
    let has_gone = !shard.exists() && facts.is_formed() && facts.holds_nothing(shard);
    if member.pod.is_some() || !(has_gone || facts.is_fully_replicated(shard)) {
        return None;
    }
    let was_spare = shard
        .stateful_set()
        .is_some_and(|stateful_set| stateful_set.spare == Some(member.id.ordinal));
    let (member, uid) = (member.id, pvc.uid.clone());
    match was_spare
        || !pvc.bound
        || facts.blueprint.retention().when_scaled == Some(RetentionPolicy::Delete)
    {
        true => Some(Verdict::act(Step::DeletePvc { member, uid }, "its member has left")),
        false => (!pvc.retired).then(|| {
            Verdict::act(Step::RetirePvc { member, uid, retired: true }, "its member has left")
        }),
    }
}

/// What must happen before the shard can have `size` pods. An old PVC would bring an old identity back.
pub fn clear(
    facts: &Facts,
    shard: &Shard,
    size: u8,
    is_old: impl Fn(&Member) -> bool,
) -> Vec<Verdict> {
    let each = |member: &Member| {
        let pvc =
            member.pvc.as_ref().filter(|pvc| pvc.retired || pvc.terminating || is_old(member))?;
        Some(match pvc.terminating {
            true => Verdict::wait(Finding::new(
                reason::APPLYING,
                format!(
                    "The old PVC {} is still being deleted",
                    facts.blueprint.pvc_name(member.id)
                ),
            )),
            false => Verdict::act(
                Step::DeletePvc { member: member.id, uid: pvc.uid.clone() },
                "a new pod needs its name",
            ),
        })
    };
    let from = shard.stateful_set().map_or(0, |stateful_set| stateful_set.size);
    let is_unused = |member: &&Member| member.pod.as_ref().is_none_or(|pod| !pod.mounts_pvc);
    shard
        .members
        .iter()
        .filter(|member| (from..size).contains(&member.id.ordinal))
        .filter(is_unused)
        .filter_map(each)
        .collect()
}
