//! Hands a shard to one of its replicas, losing nothing.

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_topology::{Failover, Operation};

use super::primary_record;
use crate::facts::Facts;
use crate::snapshot::{Member, Shard};
use crate::stages::requests::close;
use crate::stages::requests::for_member;
use crate::step::{Step, Verdict};

pub fn switch_to(facts: &Facts, candidate: &Member, why: String) -> Verdict {
    let step =
        candidate.view().filter(|_| !facts.is_switching(candidate.id.shard)).and_then(|view| {
            match facts.is_replication_mode() {
                true => primary_record::switchover_step(
                    facts.shard(candidate.id.shard)?,
                    candidate,
                    view,
                ),
                false => {
                    Some(Step::operate(candidate, view, Operation::Failover(Failover::Coordinated)))
                }
            }
        });
    match step {
        Some(step) => Verdict::act(step, why),
        None => Verdict::wait(Finding::new(
            reason::FAILING_OVER,
            format!("Switching over to pod {}: {why}", candidate.name),
        )),
    }
}

pub fn await_files(reason: &'static str, shard: &Shard) -> Verdict {
    let evidence =
        format!("Shard {} switches over once a replica has its data on disk", shard.index);
    Verdict::wait(Finding::new(reason, evidence))
}

/// The agent of a stopping primary waits for this.
pub fn stopping_primary(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (primary, _) =
            shard.recorded_primary().filter(|(primary, _)| primary.is_terminating())?;
        let candidate = facts
            .in_sync(shard)
            .filter(|candidate| !candidate.is_terminating())
            .max_by_key(|candidate| {
                (
                    candidate.is_fit_for_primary(),
                    candidate.has_working_disk(),
                    !facts.is_stale(candidate),
                )
            })?;
        Some(switch_to(facts, candidate, format!("pod {} is stopping", primary.name)))
    };
    facts.shards.iter().filter_map(each).collect()
}

/// A primary that cannot write its file refuses writes, though it looks healthy to its peers.
pub fn failing_disk(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (primary, _) =
            facts.primary(shard).filter(|(primary, _)| primary.persistence().failing)?;
        let candidate = facts
            .in_sync(shard)
            .filter(|member| member.has_working_disk() && !member.is_terminating())
            .min_by_key(|member| !member.is_fit_for_primary())?;
        Some(switch_to(facts, candidate, format!("pod {} cannot write to its disk", primary.name)))
    };
    facts.shards.iter().filter_map(each).collect()
}

const REQUESTED: &str = "it was requested";

pub fn requested(facts: &Facts) -> Vec<Verdict> {
    for_member(facts, Request::Switchover, |shard, member| {
        if facts.primary(shard).is_some_and(|(primary, _)| primary.id == member.id) {
            Ok(vec![close(facts, Request::Switchover, None)])
        } else if facts.is_switching(shard.index) {
            Ok(vec![switch_to(facts, member, REQUESTED.to_owned())])
        } else if !facts.is_in_sync_and_staying(shard, member) {
            Err("it is not a replica in sync")
        } else if !member.has_working_disk() {
            Err("it cannot write its data to disk")
        } else if !member.has_current_files() {
            Ok(vec![await_files(reason::REQUEST_PENDING, shard)])
        } else {
            Ok(vec![switch_to(facts, member, REQUESTED.to_owned())])
        }
    })
}
