//! Puts a cluster's objects together into shards, for the operator and the simulator alike.

use std::collections::BTreeMap;

use valkey_operator_api::ValkeyClusterStatus;
use valkey_operator_contract::MemberId;
use valkey_operator_resources::Blueprint;

use crate::snapshot::{
    ClientService, Member, NameConflict, Node, Pod, Pvc, Server, Shard, StatefulSet,
};

/// One cluster's Kubernetes objects, as the watches have them.
pub trait Objects {
    fn stateful_set(&self, shard: u16) -> Result<Option<StatefulSet>, NameConflict>;
    fn pod(&self, member: MemberId) -> Option<Pod>;
    fn pvc(&self, member: MemberId) -> Option<Pvc>;
    fn is_budget_spent(&self, shard: u16) -> bool;
    fn client_service(&self) -> Option<ClientService>;
}

/// How many shards to look at, if so many have objects or are wanted. One that had slots counts without any.
pub fn shard_count(with_objects: u16, previous: &ValkeyClusterStatus) -> u16 {
    let with_slots = previous
        .shards
        .iter()
        .filter(|shard| shard.slots.as_ref().is_some_and(|slots| !slots.is_empty()));
    with_slots.map(|shard| shard.index + 1).fold(with_objects, u16::max)
}

/// The first `count` shards. Their servers and agents have yet to be asked.
pub fn shards(blueprint: &Blueprint, count: u16, objects: &impl Objects) -> Vec<Shard> {
    (0..count).map(|index| shard(blueprint, index, objects)).collect()
}

fn shard(blueprint: &Blueprint, index: u16, objects: &impl Objects) -> Shard {
    let stateful_set = objects.stateful_set(index);
    let ours = stateful_set.iter().flatten().next();
    let wanted = index < blueprint.spec.shards;
    let regular = if wanted { blueprint.members_per_shard() } else { 0 };
    let size = ours.map_or(0, |set| set.size).max(regular);
    // Volumes kept from an earlier life mean nothing to a cluster that does not mount them.
    let uses_pvcs =
        blueprint.spec.persistence.is_some() || ours.is_some_and(|set| set.storage.is_some());
    let member = |ordinal| {
        let id = MemberId { shard: index, ordinal };
        let pod = objects.pod(id).map(|pod| {
            // The garbage collector is about to take a pod whose StatefulSet has gone.
            let has_lost_its_owner = stateful_set.is_ok()
                && pod.owner.as_ref().is_some_and(|uid| ours.is_none_or(|set| set.uid != *uid));
            Pod { terminating: pod.terminating || has_lost_its_owner, ..pod }
        });
        let pvc =
            objects.pvc(id).filter(|_| uses_pvcs || pod.as_ref().is_some_and(|pod| pod.mounts_pvc));
        (ordinal < size || pod.is_some() || pvc.is_some()).then(|| Member {
            id,
            name: blueprint.pod_name(id),
            pod,
            pvc,
            server: Server::NotAsked,
            agent: None,
            is_slow: false,
            is_abridged: false,
        })
    };
    Shard {
        index,
        wanted,
        budget_spent: objects.is_budget_spent(index),
        service: (index == 0 && blueprint.is_replication_mode())
            .then(|| objects.client_service())
            .flatten(),
        members: (0..size.max(MemberId::ORDINALS)).filter_map(member).collect(),
        stateful_set,
    }
}

/// The Kubernetes nodes that members run or last ran on.
pub fn nodes(
    shards: &[Shard],
    previous: &ValkeyClusterStatus,
    find: impl Fn(&str) -> Option<Node>,
) -> BTreeMap<String, Node> {
    let former = previous
        .shards
        .iter()
        .flat_map(|shard| &shard.members)
        .filter_map(|member| member.last_node.as_deref());
    let vanished = previous.shards.iter().flat_map(|shard| &shard.vanished_pods);
    let present = shards.iter().flat_map(|shard| &shard.members).filter_map(Member::node_name);
    present
        .chain(former)
        .chain(vanished.map(|pod| pod.node.as_str()))
        .filter_map(|name| Some((name.to_owned(), find(name)?)))
        .collect()
}
