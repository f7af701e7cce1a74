//! Which replica takes over in a switchover, whatever its purpose.

use std::cmp::Reverse;

use valkey_operator_contract::MemberId;
use valkey_topology::planner::{DiskState, NoCandidate, choose_candidate};

use crate::facts::Facts;
use crate::snapshot::{Member, Shard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Only this member will do.
    Promote(MemberId),
    /// The primary is to be replaced, rebuilt or removed, and can wait.
    RemovePrimary,
    /// Too many primaries share a zone or a node.
    Balance,
    /// The primary refuses writes, so a disk that is still being written is better.
    LeaveFailingDisk,
    /// The primary stops whatever we do, so any disk is better.
    PrimaryStopping,
}

pub fn switchover_candidate<'a>(
    facts: &Facts,
    shard: &'a Shard,
    purpose: Purpose,
) -> Result<&'a Member, NoCandidate> {
    let (_, primary) = facts.primary(shard).ok_or(NoCandidate::NotInSync)?;
    let suits = |member: &Member| match purpose {
        Purpose::Promote(id) => member.id == id,
        Purpose::Balance => facts.node_of(member).is_some_and(|node| !node.cordoned),
        Purpose::RemovePrimary | Purpose::LeaveFailingDisk | Purpose::PrimaryStopping => true,
    };
    let mut replicas: Vec<_> =
        shard.live().filter(|(member, _)| !member.is_terminating() && suits(member)).collect();
    // One that is itself to be replaced or removed would need a second switchover. Pods are replaced from the lowest up.
    replicas.sort_by_cached_key(|(member, _)| {
        let crowding = (purpose == Purpose::Balance).then(|| facts.crowding(member));
        let is_extra = member.id.ordinal >= facts.blueprint.members_per_shard();
        let is_new = !facts.is_reachable_for_clients(member);
        (crowding, facts.is_outdated_pod(member), is_extra, is_new, Reverse(member.id))
    });
    let least = match purpose {
        Purpose::Promote(_) | Purpose::RemovePrimary | Purpose::Balance => DiskState::Current,
        Purpose::LeaveFailingDisk => DiskState::Rewriting,
        Purpose::PrimaryStopping => DiskState::Failing,
    };
    let with_disks = replicas.into_iter().map(|(member, view)| (member, view, member.disk_state()));
    choose_candidate(primary, with_disks, least)
}
