use valkey_operator_api::{CertificateStatus, MemberRole, MemberState, MemberStatus, ShardStatus};
use valkey_topology::SlotSet;

use crate::Snapshot;
use crate::snapshot::{Member, Server, Shard};

/// What cannot be seen now is carried over, because later decisions need to know who was there.
pub fn describe(snapshot: &Snapshot, shard: &Shard) -> ShardStatus {
    let is_listed = |member: &&Member| {
        let is_kept = shard.kept().any(|kept| kept.id == member.id);
        is_kept || member.pod.is_some() || (snapshot.is_hibernating() && member.has_volume())
    };
    let mut status = ShardStatus {
        index: shard.index,
        members: shard
            .members
            .iter()
            .filter(is_listed)
            .map(|member| member_status(snapshot, shard, member))
            .collect(),
        ..snapshot.past_of(shard).cloned().unwrap_or_default()
    };
    if snapshot.is_vacant(shard) {
        return ShardStatus {
            index: shard.index,
            members: status.members,
            ..ShardStatus::default()
        };
    }
    if snapshot.primary(shard).is_some() && !snapshot.is_standalone() {
        status.slots = Some(snapshot.slots_of(shard).to_string());
    } else if let Some(past) = status.slots.as_ref().and_then(|slots| slots.parse::<SlotSet>().ok())
    {
        // A move may have ended just before its primary went. Two records of one slot would hide a loss.
        let led = snapshot.shards.iter().filter(|other| snapshot.primary(other).is_some());
        status.slots =
            Some(past.difference(&led.map(|other| snapshot.slots_of(other)).collect()).to_string());
    }
    if let Some(reign) = super::promotions::reign(snapshot, shard) {
        status.primary = Some(reign.member.name.clone());
        status.tenure = Some(reign.tenure.id.clone());
        status.replication_id = Some(reign.view.info.position.replication_id.clone());
    } else if snapshot.is_standalone() {
        // A copy of an outside primary has no reign, so making it writable replaces no primary.
        if let Some((member, _)) = shard.leader().filter(|(_, view)| !view.owns_slots()) {
            (status.primary, status.tenure) = (Some(member.name.clone()), None);
        }
    } else if status.tenure.is_none() && snapshot.primary(shard).is_none() {
        // A first primary that was never seen is known by its ID, so that its loss is not taken for a founding.
        status.tenure = snapshot.claimant(shard).map(|claim| claim.id.to_string());
    }
    status
}

fn member_status(snapshot: &Snapshot, shard: &Shard, member: &Member) -> MemberStatus {
    let is_steward = || {
        member.is_admitted()
            && snapshot.primary(shard).is_some_and(|(primary, _)| primary.id == member.id)
    };
    let role = member.view().and_then(|view| match view.follows() {
        _ if shard.leader().is_some_and(|(primary, _)| primary.id == member.id) => {
            Some(MemberRole::Primary)
        }
        None if view.info.standalone => None,
        Some(_) => Some(MemberRole::Replica),
        None => (view.owns_slots() || is_steward()).then_some(MemberRole::Primary),
    });
    let node = member.node_name().map(str::to_owned);
    // A newcomer replaces the record only once it has joined: until then the old pod's fate matters.
    let (node_id, last_pod_uid, last_node) =
        match (member.view().filter(|_| role.is_some()), snapshot.record_of(member)) {
            (Some(view), _) => (
                (!view.info.standalone).then(|| view.id().to_string()),
                member.pod.as_ref().map(|pod| pod.uid.clone()),
                node.clone(),
            ),
            (None, Some(past)) => {
                (past.node_id.clone(), past.last_pod_uid.clone(), past.last_node.clone())
            }
            (None, None) => (None, None, None),
        };
    let served = member
        .agent
        .as_ref()
        .and_then(|agent| agent.certificate.clone())
        .filter(|_| snapshot.blueprint.spec.tls.is_some());
    MemberStatus {
        name: member.name.clone(),
        role,
        state: state(snapshot, shard, member),
        node,
        node_id,
        last_pod_uid,
        last_node,
        certificate: served.map(|served| CertificateStatus {
            fingerprint: served.fingerprint,
            expires: super::time(served.expires),
        }),
    }
}

fn state(snapshot: &Snapshot, shard: &Shard, member: &Member) -> MemberState {
    match &member.server {
        _ if member.is_terminating() => MemberState::Terminating,
        Server::Up(view) if view.info.loading.is_some() => MemberState::Loading,
        Server::Up(view) if snapshot.is_in_sync(shard, member) || view.info.is_synced_replica() => {
            MemberState::Ready
        }
        Server::Up(view) if view.follows().is_some() => MemberState::Syncing,
        Server::Up(_) => MemberState::Joining,
        _ if member.is_held() => MemberState::Held,
        Server::Silent(_) | Server::Unusable(_) if member.is_running() => MemberState::Unreachable,
        _ if member.node_name().is_none() => MemberState::Pending,
        _ => MemberState::Starting,
    }
}
