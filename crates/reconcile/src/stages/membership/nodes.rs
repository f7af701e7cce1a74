//! Introduces nodes, points replicas at their primary, and forgets nodes that are gone.

use std::collections::BTreeMap;

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::port;
use valkey_operator_plan::Finding;
use valkey_topology::planner::{self, Ports};
use valkey_topology::{NodeId, NodeView, OpenSlot, Operation, Role};

use crate::facts::{Facts, would_reuse_an_epoch};
use crate::snapshot::{Container, Shard};
use crate::stages::verdicts::request_command;
use crate::step::{Step, Verdict};

pub fn meet(facts: &Facts) -> Vec<Verdict> {
    // Whoever is not heard in a sample is waited for, and the next snapshot is then whole.
    if !facts.is_formed() || facts.is_sample() {
        return Vec::new();
    }
    let admitted = facts
        .shards
        .iter()
        .flat_map(Shard::kept)
        .filter(|member| !member.is_terminating() && !facts.waits_to_join(member));
    let (views, ids): (Vec<_>, BTreeMap<_, _>) = admitted
        .filter_map(|member| member.view().map(|view| (view, (view.id(), member.id))))
        .unzip();
    // Only that pair meets. If it met every stranger, a cluster that is slow would get slower.
    let gossip_time = facts.bus_timeout() / 2;
    let is_left_out = |ours, theirs| {
        facts.unheard_for(ours, gossip_time).is_some_and(|unheard| unheard.id == theirs)
    };
    let cannot_wait = |ours: &NodeView, theirs: &NodeView| {
        let (ours, theirs) = (ids[&ours.id()], ids[&theirs.id()]);
        ours.shard == theirs.shard || is_left_out(ours, theirs) || is_left_out(theirs, ours)
    };
    let mut meetings =
        planner::meet(&views, Ports { client: port::TLS, bus: port::BUS }, cannot_wait);
    meetings.retain(|(ours, meeting)| {
        let is_met =
            |theirs: &&&NodeView| matches!(meeting, Operation::Meet { ip, .. } if *ip == theirs.ip);
        !views.iter().find(is_met).is_some_and(|theirs| would_reuse_an_epoch(ours, theirs))
    });
    act(facts, meetings, "it does not know that node at its present address")
}

pub fn replicate(facts: &Facts) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for shard in facts.active_shards() {
        // A primary that may not serve replicas yet would refuse the replica, which then waits a second to try again.
        let Some((primary, source)) =
            facts.primary(shard).filter(|(primary, _)| primary.serves_replicas())
        else {
            continue;
        };
        // Its replicas have the only other copies of its slots.
        if facts.second_owner(shard).is_some() {
            continue;
        }
        for member in
            shard.kept().filter(|member| member.id != primary.id && !member.is_terminating())
        {
            let Some(view) = member.view().filter(|view| view.info.loading.is_none()) else {
                continue;
            };
            if view.myself().role != Role::Primary || view.is_blank() {
                let step = planner::replicate(view, source)
                    .map(|operation| Step::operate(member, view, operation));
                verdicts.extend(step.map(|step| {
                    Verdict::act(step, format!("pod {} is its shard's primary", primary.name))
                }));
            } else if !view.myself().slots.overlaps(&source.myself().slots) {
                let evidence = format!(
                    "Pod {} has slots or keys of its own, and pod {} is its shard's primary",
                    member.name, primary.name
                );
                let fix = match view.owns_slots() {
                    true => "Move its slots back if they were moved by hand, or rebuild the pod."
                        .to_owned(),
                    false => format!(
                        "It serves none of those keys. To drop them: {}",
                        request_command(facts, Request::Rebuild, &member.name)
                    ),
                };
                verdicts.push(Verdict::blocked(
                    Finding::new(reason::LAYOUT_MISMATCH, evidence).fix(fix),
                ));
            }
        }
    }
    verdicts
}

pub fn forget(facts: &Facts) -> Vec<Verdict> {
    // A primary that is away may know that the node was elected. The one that it replaced, having forgotten
    // it, would either never yield or delete its keys.
    if facts.voting_shards().any(|shard| facts.primary(shard).is_none()) {
        return Vec::new();
    }
    let views: Vec<_> = facts.views().collect();
    // Forgetting a node also drops the markers that name it, and with them all trace of keys in transit.
    let is_named = |id| {
        let mut markers = views
            .iter()
            .filter(|view| view.follows().is_none())
            .flat_map(|view| &view.myself().open_slots);
        markers.any(
            |&(OpenSlot::Migrating { to: other, .. } | OpenSlot::Importing { from: other, .. })| {
                other == id
            },
        )
    };
    let gone = planner::absent_ids(&views).into_iter().filter(|&id| {
        !is_named(id) && !facts.shards.iter().any(|shard| may_return(facts, shard, id))
    });
    gone.flat_map(|id| act(facts, planner::forget(&views, id), "no member has that ID any more"))
        .collect()
}

/// Whether a member that does not answer may have this ID. A forgotten ID is banned for a minute.
fn may_return(facts: &Facts, shard: &Shard, id: NodeId) -> bool {
    shard.members.iter().filter(|member| member.view().is_none()).any(|member| {
        // Until its PVC is retired, even a member that was removed can get a pod again.
        let has_volume = member.has_volume() && shard.exists();
        // A container that is started again finds its `nodes.conf`.
        let has_started =
            member.pod.as_ref().is_some_and(|pod| pod.container != Container::NotStarted);
        match facts.previous_member_status(member).and_then(|past| past.node_id.as_deref()) {
            Some(recorded) if facts.ran_in_this_pod(member) || has_volume => {
                recorded == id.as_str()
            }
            _ => has_started || has_volume,
        }
    })
}

fn act(facts: &Facts, operations: Vec<(&NodeView, Operation)>, why: &str) -> Vec<Verdict> {
    let each = |(view, operation): (&NodeView, Operation)| {
        let member =
            facts.members().find(|member| member.view().is_some_and(|own| own.ip == view.ip))?;
        Some(Verdict::act(Step::operate(member, view, operation), why))
    };
    operations.into_iter().filter_map(each).collect()
}
