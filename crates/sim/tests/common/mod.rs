//! Snapshots of formed clusters, and ways to harm them.
#![allow(dead_code, reason = "each test program uses only some of these")]

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use valkey_operator_api::{Mode, ValkeyClusterStatus};
use valkey_operator_contract::AgentStatus;
use valkey_operator_reconcile::snapshot::{Container, Job, JobState, Member, Pod, Pvc, Server};
use valkey_operator_reconcile::{
    Facts, KeyringChange, Plan, Snapshot, Step, inventory, pipeline, status,
};
use valkey_operator_resources::job::ClusterJob;
use valkey_operator_sim::settled_snapshot;
use valkey_topology::{ClusterNodes, NodeEntry, NodeView, SlotSet};

/// Each shard has one replica. Its primary is its first member, like that of the next.
pub fn formed(shards: u16) -> Snapshot {
    primaries_first(settled_snapshot(Mode::Cluster, shards).unwrap())
}

pub fn formed_in_replication_mode() -> Snapshot {
    primaries_first(settled_snapshot(Mode::Replication, 1).unwrap())
}

fn primaries_first(mut snapshot: Snapshot) -> Snapshot {
    for shard in &mut snapshot.shards {
        shard.members.sort_by_key(|member| !member.view().unwrap().owns_slots());
    }
    snapshot
}

pub fn primary(snapshot: &mut Snapshot, shard: usize) -> &mut Member {
    &mut snapshot.shards[shard].members[0]
}

pub fn replica(snapshot: &mut Snapshot, shard: usize) -> &mut Member {
    &mut snapshot.shards[shard].members[1]
}

pub fn view(member: &mut Member) -> &mut NodeView {
    let Server::Up(view) = &mut member.server else { panic!("it does not answer") };
    view
}

pub fn pod(member: &mut Member) -> &mut Pod {
    member.pod.as_mut().unwrap()
}

pub fn agent(member: &mut Member) -> &mut AgentStatus {
    member.agent.as_mut().unwrap()
}

/// Its container has ended, and that is proven.
pub fn stop(member: &mut Member) {
    (member.server, member.agent) = (Server::Refused, None);
    (pod(member).container, pod(member).ready) = (Container::Ended, false);
}

/// The operator gets no answer from it.
pub fn hide(member: &mut Member) {
    (member.server, member.agent) = (Server::Silent("no answer".into()), None);
}

pub fn give_volume(member: &mut Member) {
    pod(member).mounts_pvc = true;
    member.pvc = Some(Pvc { bound: true, ..Pvc::default() });
}

/// Changes a node's own entry, or another's, in its view of the cluster.
pub fn edit_entries(view: &mut NodeView, edit: impl Fn(&mut NodeEntry)) {
    let mut entries: Vec<_> =
        [view.myself()].into_iter().chain(view.nodes.peers()).cloned().collect();
    entries.iter_mut().for_each(edit);
    view.nodes = ClusterNodes::new(entries.remove(0), entries);
}

pub fn views(snapshot: &mut Snapshot) -> impl Iterator<Item = &mut NodeView> {
    let members = snapshot.shards.iter_mut().flat_map(|shard| &mut shard.members);
    members.filter(|member| member.view().is_some()).map(view)
}

/// Replaces the spec's top-level fields with these.
pub fn edit_spec(snapshot: &mut Snapshot, fields: Value) {
    let blueprint = Arc::make_mut(&mut snapshot.blueprint);
    let mut spec = json!(blueprint.spec);
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    blueprint.spec = serde_json::from_value(spec).unwrap();
    snapshot.desired = blueprint.desired_revision();
}

/// Everything stays as it is for this long.
pub fn wait(snapshot: &mut Snapshot, seconds: u64) {
    *snapshot = facts(snapshot).into_snapshot();
    snapshot.now += Duration::from_secs(seconds);
}

pub fn facts(snapshot: &Snapshot) -> Facts {
    Facts::new(snapshot.clone())
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    pipeline().plan(&facts(snapshot))
}

pub fn status_of(snapshot: &Snapshot) -> ValkeyClusterStatus {
    status(&facts(snapshot), &plan(snapshot), &[])
}

pub fn has(plan: &Plan, is_it: impl Fn(&Step) -> bool) -> bool {
    plan.steps.iter().any(|planned| is_it(&planned.step))
}

/// Among its steps or its findings.
#[track_caller]
pub fn assert_plan_says(snapshot: &Snapshot, words: &str) {
    let plan = plan(snapshot).to_string();
    assert!(plan.contains(words), "{words:?} is not in:\n{plan}");
}

/// Gives the first shard a third member, which starts as a copy of its replica.
pub fn add_member(snapshot: &mut Snapshot, change: fn(&mut Member)) {
    edit_spec(snapshot, json!({"replicas": 2}));
    let mut third = replica(snapshot, 0).clone();
    (third.id.ordinal, third.name) = (2, "db-0-2".into());
    pod(&mut third).uid = "third".into();
    change(&mut third);
    snapshot.shards[0].members.push(third);
    snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().size = 3;
}

/// Lowers `replicas` to 0. Only its volume is left of this shard's replica.
pub fn remove_replica(snapshot: &mut Snapshot, shard: usize) {
    edit_spec(snapshot, json!({"replicas": 0}));
    snapshot.shards[shard].stateful_set.as_mut().unwrap().as_mut().unwrap().size = 1;
    let removed = replica(snapshot, shard);
    give_volume(removed);
    stop(removed);
    removed.pod = None;
}

#[track_caller]
pub fn assert_plan_lacks(snapshot: &Snapshot, words: &str) {
    let plan = plan(snapshot).to_string();
    assert!(!plan.contains(words), "{words:?} is in:\n{plan}");
}

/// A new server that has met nobody.
pub fn blank(member: &mut Member) {
    let id = format!("{}{}", member.id.shard + 1, member.id.ordinal).repeat(20);
    let view = view(member);
    (view.nodes, view.info.upstream, view.info.keys) =
        (format!("{id} :0@0 myself,master - 0 0 0 connected").parse().unwrap(), None, 0);
}

/// The second of two shards has only these slots.
pub fn leave_second_shard(snapshot: &mut Snapshot, slots: &SlotSet) {
    let ids = [0, 1].map(|shard| view(primary(snapshot, shard)).id());
    for view in views(snapshot) {
        edit_entries(view, |entry| {
            if let Some(shard) = ids.iter().position(|id| *id == entry.id) {
                entry.slots = if shard == 0 { slots.complement() } else { slots.clone() };
            }
        });
    }
}

/// Puts a Job there as the operator would make and then observe it.
pub fn add_job<'a>(
    snapshot: &'a mut Snapshot,
    wanted: &ClusterJob,
    state: JobState,
) -> &'a mut Job {
    let job = Job { state, ..inventory::job(&wanted.build(&snapshot.blueprint).unwrap(), &[], 0) };
    snapshot.jobs.insert(wanted.kind(), Ok(job));
    snapshot.jobs.get_mut(&wanted.kind()).unwrap().as_mut().unwrap()
}

pub fn keyring_changes(snapshot: &Snapshot) -> Vec<KeyringChange> {
    let changes = |step| if let Step::WriteSecrets(changes) = step { changes } else { Vec::new() };
    plan(snapshot).steps.into_iter().flat_map(|planned| changes(planned.step)).collect()
}
