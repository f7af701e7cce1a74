//! Disks and memory that are running out.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{FULL_PERCENT, Member};
use crate::step::Verdict;

const WARN_PERCENT: u64 = 80;

pub fn report(facts: &Facts) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for member in facts.members() {
        let name = &member.name;
        if member.persistence().failing
            || member.is_disk_above(FULL_PERCENT)
                && !facts
                    .shard(member.id.shard)
                    .is_some_and(|shard| facts.is_in_sync(shard, member))
        {
            let cause = if member.is_disk_above(FULL_PERCENT) {
                "its volume is full"
            } else {
                "its log has the error"
            };
            let evidence = format!("Pod {name} cannot write its data to disk: {cause}");
            let fix = "Raise spec.persistence.size, or rebuild the pod if its disk is broken.";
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
            let or_shards = if facts.is_replication_mode() { "" } else { " or spec.shards" };
            let fix = format!(
                "Raise the memory limit{or_shards}, or delete keys. For a cache, set a maxmemory-policy."
            );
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

/// Without one, the server grows until its node runs out of memory.
pub fn memory_limit(facts: &Facts) -> Vec<Verdict> {
    let is_unlimited = |member: &&Member| {
        member.pod.as_ref().is_some_and(|pod| pod.memory_limit.is_none())
            && !facts.is_outdated_pod(member)
    };
    let finding = Finding::new(
        reason::NO_MEMORY_LIMIT,
        "The pods have no memory limit, so a node that runs short of memory evicts or kills them",
    );
    let warning = Verdict::warn(finding.fix("Set spec.resources.limits.memory."));
    Vec::from_iter(facts.members().find(is_unlimited).map(|_| warning))
}
