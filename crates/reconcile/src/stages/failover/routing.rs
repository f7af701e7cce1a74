//! In Replication mode: moves the labels that the Services select by, and sends clients after them.

use valkey_operator_contract::Command;
use valkey_operator_contract::timing::{SERVICE_LAG, STALE_READS};

use crate::facts::Facts;
use crate::snapshot::{Member, PodRole, Routing, Shard, Timer};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let Some(shard) = facts.shard(0) else { return Vec::new() };
    shard.members.iter().flat_map(|member| steps(facts, shard, member)).collect()
}

fn steps(facts: &Facts, shard: &Shard, member: &Member) -> Vec<Verdict> {
    let Some(pod) = &member.pod else { return Vec::new() };
    let routing = wanted(facts, shard, member);
    let mark = member
        .pvc
        .as_ref()
        .filter(|_| member.has_volume() && routing.is_primary() && shard.is_recorded(member))
        .and_then(|pvc| {
            let record = shard.stored_record().filter(|record| {
                record.candidate.is_none() && pvc.record.as_ref() != Some(record)
            })?;
            Some(Verdict::act(
                Step::MarkPvc { member: member.id, uid: pvc.uid.clone(), record: record.clone() },
                "it has the newest data",
            ))
        });
    let is_demoted = pod.routing.role == Some(PodRole::Demoted)
        && !routing.is_primary()
        && member.view().is_some()
        && !member.forwards_clients();
    let disconnect = is_demoted
        .then(|| Verdict::act(Step::Disconnect { member: member.id }, "it is no longer primary"));
    let label = (routing != pod.routing).then(|| {
        Verdict::act(
            Step::Route { member: member.id, uid: pod.uid.clone(), routing },
            "its role has changed",
        )
    });
    let has_left_service =
        |routing: Routing| !matches!(routing.role, Some(PodRole::Primary | PodRole::Demoted));
    let has_primary = shard
        .recorded_primary()
        .is_some_and(|(primary, _)| primary.id != member.id && shard.is_routed_to(primary));
    let stop_forwarding = member
        .agent
        .as_ref()
        .filter(|agent| agent.forwards_clients && has_primary && has_left_service(pod.routing))
        .map(|agent| {
            let command = Command::StopForwarding { boot: agent.boot, clock_ms: agent.clock_ms };
            Verdict::act(Step::CommandAgent { member: member.id, command }, "the Service has moved")
        });
    [mark, disconnect, label, stop_forwarding].into_iter().flatten().collect()
}

fn wanted(facts: &Facts, shard: &Shard, member: &Member) -> Routing {
    let Some((primary, _)) =
        shard.recorded_primary().filter(|(primary, _)| shard.is_recorded(primary))
    else {
        return member.routing();
    };
    // An empty Service would refuse connections until kube-proxy's next sync, so the labels overlap.
    let is_successor_in_service = primary.routing().is_primary() && primary.is_ready();
    if member.id != primary.id {
        if member.routing().is_primary() && member.forwards_clients() && !is_successor_in_service {
            return member.routing();
        }
        return of_replica(facts, shard, member);
    }
    let serves_reads = |other: &Member| {
        other.id != member.id
            && other.is_ready()
            && !other.is_terminating()
            && other.routing().reads
            && of_replica(facts, shard, other).reads
    };
    Routing { role: Some(PodRole::Primary), reads: !shard.members.iter().any(serves_reads) }
}

fn of_replica(facts: &Facts, shard: &Shard, member: &Member) -> Routing {
    let present = member.routing();
    let has_clients = match present.role {
        Some(PodRole::Primary) => true,
        Some(PodRole::Demoted) => !facts.has_lasted(Timer::Demoted(member.id), SERVICE_LAG),
        Some(PodRole::Replica) | None => false,
    };
    if has_clients {
        Routing { role: Some(PodRole::Demoted), reads: false }
    } else if facts.is_up_to_date(shard, member) {
        Routing { role: Some(PodRole::Replica), reads: true }
    } else {
        Routing {
            role: present.role.map(|_| PodRole::Replica),
            reads: present.reads && !facts.has_lasted(Timer::Behind(member.id), STALE_READS),
        }
    }
}
