//! With cluster mode off: moves the labels that the Services select by, and sends clients after them.

use std::time::Duration;

use crate::memory::Sign;
use crate::snapshot::{Member, PodRole, Routing, Shard};
use crate::{Snapshot, Step, Verdict};

/// Until every kube-proxy has heard, a client that is sent away may come back to the same pod.
const SENDING_AWAY: Duration = Duration::from_secs(3);
/// A replica that has been out of sync for longer serves no reads.
const STALE: Duration = Duration::from_secs(10);

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some(shard) = snapshot.shard(0) else { return Vec::new() };
    shard.members.iter().flat_map(|member| steps(snapshot, shard, member)).collect()
}

fn steps(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Vec<Verdict> {
    let Some(pod) = &member.pod else { return Vec::new() };
    let routing = wanted(snapshot, shard, member);
    let mark = member
        .claim
        .as_ref()
        .filter(|_| member.has_volume() && routing.is_primary() && shard.is_recorded(member))
        .and_then(|claim| {
            let lead = shard
                .stored_lead()
                .filter(|lead| lead.heir.is_none() && claim.lead.as_ref() != Some(lead))?;
            Some(Verdict::act(
                Step::MarkClaim { member: member.id, uid: claim.uid.clone(), lead: lead.clone() },
                "it has the newest data",
            ))
        });
    let is_demoted = pod.routing.role == Some(PodRole::Demoted)
        && !routing.is_primary()
        && member.view().is_some();
    let disconnect = is_demoted
        .then(|| Verdict::act(Step::Disconnect { member: member.id }, "it is no longer primary"));
    let label = (routing != pod.routing).then(|| {
        Verdict::act(
            Step::Route { member: member.id, uid: pod.uid.clone(), routing },
            "its role has changed",
        )
    });
    [mark, disconnect, label].into_iter().flatten().collect()
}

fn wanted(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Routing {
    let Some((primary, _)) = shard.leader().filter(|(primary, _)| shard.is_recorded(primary))
    else {
        return member.routing();
    };
    if member.id != primary.id {
        return of_replica(snapshot, shard, member);
    }
    let serves_reads = |other: &Member| {
        other.id != member.id
            && other.is_ready()
            && !other.is_terminating()
            && of_replica(snapshot, shard, other).reads
    };
    Routing { role: Some(PodRole::Primary), reads: !shard.members.iter().any(serves_reads) }
}

fn of_replica(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Routing {
    let present = member.routing();
    let has_clients = match present.role {
        Some(PodRole::Primary) => true,
        Some(PodRole::Demoted) => !snapshot.has_lasted(Sign::Demoted(member.id), SENDING_AWAY),
        Some(PodRole::Replica) | None => false,
    };
    if has_clients {
        Routing { role: Some(PodRole::Demoted), reads: false }
    } else if snapshot.is_in_sync(shard, member) {
        Routing { role: Some(PodRole::Replica), reads: true }
    } else {
        Routing {
            role: present.role.map(|_| PodRole::Replica),
            reads: present.reads && !snapshot.has_lasted(Sign::Behind(member.id), STALE),
        }
    }
}
