//! Keeps what the next reconcile cannot observe.

use std::collections::BTreeSet;

use valkey_operator_contract::{Command, MemberId};
use valkey_topology::{Failover, Operation, RoleChange};

use crate::facts::Facts;
use crate::snapshot::{History, Timer};
use crate::step::Step;

/// Notes a step that is about to be taken, whatever comes of it.
pub fn note_attempt(history: &mut History, facts: &Facts, step: &Step) {
    let leaving: Vec<_> = match *step {
        Step::Operate { member, operation: Operation::Failover(Failover::Coordinated), .. } => {
            history.switchovers.insert(member.shard, (member, facts.now));
            return;
        }
        Step::ChangeRole { member, change: RoleChange::Switchover(address), .. } => {
            let candidate = facts
                .members()
                .find(|candidate| candidate.view().is_some_and(|view| view.ip == address.ip()))
                .map(|candidate| candidate.id);
            history
                .switchovers
                .extend(candidate.map(|candidate| (member.shard, (candidate, facts.now))));
            return;
        }
        Step::CommandAgent { member, command: Command::SwitchOver { candidate, .. } } => {
            history
                .switchovers
                .insert(member.shard, (MemberId { ordinal: candidate, ..member }, facts.now));
            return;
        }
        Step::CommandAgent { command: Command::RenewWriteLease { .. }, .. } => {
            history.timers.remove(&Timer::NoWriteLeaseSent);
            return;
        }
        Step::DeletePod { member, .. } | Step::EvictPod { member, .. } => vec![member],
        Step::Resize { shard, from, to, .. } => {
            (to..from).map(|ordinal| MemberId { shard, ordinal }).collect()
        }
        Step::DeleteStatefulSet { shard, .. } => {
            (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard, ordinal }).collect()
        }
        _ => return,
    };
    for id in leaving {
        let uid = facts.member(id).and_then(|member| Some(member.pod.as_ref()?.uid.clone()));
        history.deleted.extend(uid.map(|uid| (uid, facts.now)));
    }
}

/// Forgets the ended pods that neither status nor the watches still name.
pub fn forget_old_pods(history: &mut History, facts: &Facts) {
    let recorded = facts
        .previous
        .shards
        .iter()
        .flat_map(|shard| &shard.members)
        .filter_map(|past| past.last_pod_uid.as_ref());
    let present = facts.members().filter_map(|member| Some(&member.pod.as_ref()?.uid));
    let relevant: BTreeSet<_> = recorded.chain(present).collect();
    history.ended.retain(|uid| relevant.contains(uid));
}
