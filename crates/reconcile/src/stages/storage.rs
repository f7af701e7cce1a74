//! Disks and memory that are running out.

use valkey_operator_api::reason;
use valkey_operator_contract::DiskUsage;
use valkey_operator_plan::Finding;

use super::switch_to;
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Verdict};

const WARN_PERCENT: u64 = 80;
const FULL_PERCENT: u64 = 99;

pub fn report(snapshot: &Snapshot) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for member in snapshot.members() {
        let name = &member.name;
        if is_failing(member) {
            let cause = if is_above(member, FULL_PERCENT) {
                "its volume is full"
            } else {
                "its log has the error"
            };
            let evidence = format!("Pod {name} cannot write its data to disk: {cause}");
            let fix = "Raise spec.persistence.size, or rebuild the member if its disk is broken.";
            verdicts.push(Verdict::blocked(Finding::new(reason::DISK_FAILING, evidence).fix(fix)));
        } else if is_above(member, WARN_PERCENT) {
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
            let evidence = format!("Pod {name} found damaged files and moved them to {folder}");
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
        let heir = snapshot.in_sync(shard).find(|member| member.can_lead())?;
        Some(switch_to(snapshot, heir, format!("pod {} cannot write to its disk", primary.name)))
    };
    snapshot.shards.iter().filter_map(each).collect()
}

fn is_failing(member: &Member) -> bool {
    member.view().is_some_and(|view| view.info.persistence.failing)
}

fn is_above(member: &Member, percent: u64) -> bool {
    let disk = member.agent.as_ref().and_then(|agent| agent.disk);
    disk.is_some_and(|DiskUsage { used_bytes, total_bytes }| {
        total_bytes > 0 && used_bytes >= total_bytes / 100 * percent
    })
}

impl Member {
    /// Whether the member, if in sync, would be a good choice of primary.
    pub(super) fn can_lead(&self) -> bool {
        !self.is_terminating() && !is_failing(self) && !is_above(self, FULL_PERCENT)
    }
}
