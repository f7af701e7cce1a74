use valkey_operator_api::{
    CertificateStatus, MemberRole, MemberState, MemberStatus, ShardStatus, VanishedPod,
};
use valkey_topology::SlotSet;

use super::promotions::provisional_tenure;
use crate::facts::Facts;
use crate::snapshot::{Member, Server, Shard};
use crate::text::time;

/// What cannot be seen now is carried over, because later decisions need to know who was there.
pub fn describe(facts: &Facts, shard: &Shard) -> ShardStatus {
    let is_listed = |member: &&Member| {
        let is_kept = shard.kept().any(|kept| kept.id == member.id);
        is_kept || member.pod.is_some() || (facts.is_hibernating() && member.has_volume())
    };
    let mut status = ShardStatus {
        index: shard.index,
        members: shard
            .members
            .iter()
            .filter(is_listed)
            .map(|member| member_status(facts, shard, member))
            .collect(),
        unfenced: facts.may_lack_fence(shard),
        ..facts.previous_status(shard).cloned().unwrap_or_default()
    };
    status.vanished_pods = vanished_pods(facts, shard, &status.members);
    if facts.is_empty_shard(shard) {
        // Old gossip can give the slots of a lost shard to others. If it gets some back, that is no first start.
        let is_continued = |id: &String| shard.live().any(|(_, view)| view.info.shares_history(id));
        let has_vanished = status.replication_id.as_ref().is_some_and(|id| !is_continued(id));
        return match shard.wanted && has_vanished {
            true => ShardStatus { slots: None, ..status },
            false => ShardStatus {
                index: shard.index,
                members: status.members,
                unfenced: status.unfenced,
                vanished_pods: status.vanished_pods,
                ..ShardStatus::default()
            },
        };
    }
    if facts.primary(shard).is_some() && !facts.is_replication_mode() {
        status.slots = Some(facts.slots_of(shard).to_string());
    } else if let Some(past) = status.slots.as_ref().and_then(|slots| slots.parse::<SlotSet>().ok())
    {
        // A move may have ended just before its primary went. Two records of one slot would hide a loss.
        let with_primary = facts.shards.iter().filter(|other| facts.primary(other).is_some());
        status.slots = Some(
            past.difference(&with_primary.map(|other| facts.slots_of(other)).collect()).to_string(),
        );
    }
    if let Some(current_tenure) = facts.current_tenure(shard) {
        status.primary = Some(current_tenure.member.name.clone());
        status.tenure = Some(current_tenure.tenure.id.clone());
        status.replication_id = Some(current_tenure.view.info.position.replication_id.clone());
    } else if facts.is_replication_mode() {
        // A copy of an outside primary has no tenure, so making it writable replaces no primary.
        if let Some((member, _)) = shard.recorded_primary().filter(|(_, view)| !view.owns_slots()) {
            (status.primary, status.tenure) = (Some(member.name.clone()), None);
        }
    } else if status.tenure.is_none() {
        status.tenure = facts.slot_owner(shard).map(|claim| provisional_tenure(facts, claim.id));
    }
    status
}

fn vanished_pods(facts: &Facts, shard: &Shard, members: &[MemberStatus]) -> Vec<VanishedPod> {
    let records = facts.previous_status(shard).into_iter().flat_map(|past| &past.members);
    let new = records
        .filter(|past| members.iter().all(|member| member.last_pod_uid != past.last_pod_uid))
        .filter(|past| facts.may_outlive_record(shard, past))
        .filter_map(|past| {
            let (name, node) = (past.name.clone(), past.last_node.clone()?);
            Some(VanishedPod { name, node, time: time(facts.unix_seconds) })
        });
    facts.vanished_pods(shard).cloned().chain(new).collect()
}

fn member_status(facts: &Facts, shard: &Shard, member: &Member) -> MemberStatus {
    let is_empty_shard_primary = || {
        member.serves_replicas()
            && facts.primary(shard).is_some_and(|(primary, _)| primary.id == member.id)
    };
    let role = member.view().and_then(|view| match view.follows() {
        _ if shard.recorded_primary().is_some_and(|(primary, _)| primary.id == member.id) => {
            Some(MemberRole::Primary)
        }
        None if view.info.standalone => None,
        Some(_) => Some(MemberRole::Replica),
        None => (view.owns_slots() || is_empty_shard_primary()).then_some(MemberRole::Primary),
    });
    let node = member.node_name().map(str::to_owned);
    // A newcomer replaces the record only once it has joined: until then the old pod's fate matters.
    let pod_uid = member.pod.as_ref().map(|pod| pod.uid.clone());
    let (node_id, last_pod_uid, last_node) =
        match (member.view().filter(|_| role.is_some()), facts.previous_member_status(member)) {
            (Some(view), _) => {
                ((!view.info.standalone).then(|| view.id().to_string()), pod_uid, node.clone())
            }
            (None, _) if facts.may_join_unseen(member) => (None, pod_uid, node.clone()),
            (None, Some(past)) => {
                (past.node_id.clone(), past.last_pod_uid.clone(), past.last_node.clone())
            }
            (None, None) => (None, None, None),
        };
    let served = member
        .agent
        .as_ref()
        .and_then(|agent| agent.certificate.clone())
        .filter(|_| facts.blueprint.spec.tls.is_some());
    MemberStatus {
        name: member.name.clone(),
        role,
        state: state(facts, shard, member),
        node,
        node_id,
        last_pod_uid,
        last_node,
        last_tenure: facts
            .last_tenure(shard, member)
            .or_else(|| facts.previous_member_status(member)?.last_tenure.as_ref())
            .cloned(),
        last_kill: facts.last_kill(member),
        certificate: served.map(|served| CertificateStatus {
            fingerprint: served.fingerprint,
            expires: time(served.expires),
        }),
    }
}

fn state(facts: &Facts, shard: &Shard, member: &Member) -> MemberState {
    match &member.server {
        _ if member.is_terminating() => MemberState::Terminating,
        Server::Up(view) if view.info.loading.is_some() => MemberState::Loading,
        Server::Up(view) if facts.is_in_sync(shard, member) || view.info.is_synced_replica() => {
            MemberState::Ready
        }
        Server::Up(view) if view.follows().is_some() => MemberState::Syncing,
        Server::Up(_) => MemberState::Joining,
        _ if member.is_start_blocked() => MemberState::Held,
        Server::Silent(_) | Server::Unusable(_) if member.is_running() => MemberState::Unreachable,
        _ if member.node_name().is_none() => MemberState::Pending,
        _ => MemberState::Starting,
    }
}
