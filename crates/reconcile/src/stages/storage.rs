//! Disks and memory that are running out.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use super::switch_to;
use crate::disk::FULL_PERCENT;
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Verdict};

const WARN_PERCENT: u64 = 80;

pub fn report(snapshot: &Snapshot) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for member in snapshot.members() {
        let name = &member.name;
        if is_failing(member) {
            let cause = if member.is_disk_above(FULL_PERCENT) {
                "its volume is full"
            } else {
                "its log has the error"
            };
            let evidence = format!("Pod {name} cannot write its data to disk: {cause}");
            let fix = "Raise spec.persistence.size, or rebuild the member if its disk is broken.";
            verdicts.push(Verdict::blocked(Finding::new(reason::DISK_FAILING, evidence).fix(fix)));
        } else if member.lacks_its_snapshot() {
            let evidence =
                format!("The last snapshot of pod {name} failed, so its volume has old data");
            let fix = "Its log has the error. This ends with the next snapshot that succeeds.";
            verdicts.push(Verdict::warn(Finding::new(reason::DISK_FAILING, evidence).fix(fix)));
        } else if member.is_disk_above(WARN_PERCENT) {
            let evidence = format!(
                "The volume of pod {name} is over {WARN_PERCENT}% full, and writes stop when it fills"
            );
            verdicts.push(Verdict::warn(
                Finding::new(reason::DISK_FILLING, evidence).fix("Raise spec.persistence.size."),
            ));
        }
        if member.view().is_some_and(|view| view.owns_slots() && view.info.out_of_memory) {
            let evidence = format!("Pod {name} has reached maxmemory and refuses writes");
            let fix = "Raise the memory limit or spec.shards, delete keys or, for a cache, set a maxmemory-policy.";
            verdicts.push(Verdict::blocked(Finding::new(reason::MEMORY_FULL, evidence).fix(fix)));
        }
        if let Some(folder) = member.agent.as_ref().and_then(|agent| agent.set_aside.as_ref()) {
            let evidence =
                format!("Pod {name} moved data files that it could not start from to {folder}");
            verdicts.push(Verdict::warn(
                Finding::new(reason::FILES_SET_ASIDE, evidence)
                    .fix("Delete that folder when you no longer need it."),
            ));
        }
    }
    verdicts
}

/// A primary that cannot write its file refuses writes, though it looks healthy to its peers.
pub fn leave_bad_disk(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (primary, _) = snapshot.primary(shard).filter(|(primary, _)| is_failing(primary))?;
        let heir = snapshot
            .in_sync(shard)
            .filter(|member| member.has_working_disk() && !member.is_terminating())
            .min_by_key(|member| !member.can_lead())?;
        Some(switch_to(snapshot, heir, format!("pod {} cannot write to its disk", primary.name)))
    };
    snapshot.shards.iter().filter_map(each).collect()
}

/// Without one, the server grows until its node runs out of memory.
pub fn memory_limit(snapshot: &Snapshot) -> Vec<Verdict> {
    let is_unlimited = |member: &&Member| {
        member.pod.as_ref().is_some_and(|pod| pod.memory_limit.is_none())
            && !snapshot.is_stale(member)
    };
    let finding = Finding::new(
        reason::NO_MEMORY_LIMIT,
        "The pods have no memory limit, so a node that runs short of memory evicts or kills them",
    );
    let warning = Verdict::warn(finding.fix("Set spec.resources.limits.memory."));
    Vec::from_iter(snapshot.members().find(is_unlimited).map(|_| warning))
}

fn is_failing(member: &Member) -> bool {
    member.persistence().failing
}
