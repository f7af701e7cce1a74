//! Switches a shard over to one of its replicas, losing nothing.

use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_topology::planner::NoCandidate;
use valkey_topology::{Failover, Operation};

use super::primary_record;
use crate::facts::Facts;
use crate::failover::{Purpose, pause, switchover_candidate};
use crate::snapshot::{FULL_PERCENT, Member, Shard, Timer};
use crate::stages::requests::close;
use crate::stages::requests::for_member;
use crate::step::{Step, Verdict};

/// An agent measures its volume every second.
const DISK_REPORT: Duration = Duration::from_secs(2);

pub fn switch_to(facts: &Facts, candidate: &Member, why: String) -> Verdict {
    // In Replication mode it may begin with a record, which the gate cannot tell from a failover's.
    if facts.blueprint.spec.paused && !pause::allows_switchover(facts, candidate.id.shard) {
        return Verdict::wait(pause::refusal());
    }
    let step =
        candidate.view().filter(|_| !facts.is_switching(candidate.id.shard)).and_then(|view| {
            match facts.is_replication_mode() {
                true => primary_record::switchover_step(
                    facts,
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

pub fn await_candidate(reason: &'static str, shard: &Shard, lack: NoCandidate) -> Verdict {
    Verdict::wait(Finding::new(reason, format!("Shard {} switches over once {lack}", shard.index)))
}

/// In Replication mode, for a stopping primary whose agent cannot hand over by itself.
pub fn stopping_primary(facts: &Facts) -> Vec<Verdict> {
    leave_primaries(facts, Purpose::PrimaryStopping, Member::is_terminating, "is stopping")
}

/// A primary that cannot write its file refuses writes, though it looks healthy to its peers.
pub fn failing_disk(facts: &Facts) -> Vec<Verdict> {
    // Its agent first takes `nodes.conf` off a full volume, and only then reports that as full.
    let is_failing = |primary: &Member| {
        primary.persistence().failing
            && (primary.is_disk_above(FULL_PERCENT)
                || facts.has_lasted(Timer::DiskFailing(primary.id), DISK_REPORT))
    };
    leave_primaries(facts, Purpose::LeaveFailingDisk, is_failing, "cannot write to its disk")
}

fn leave_primaries(
    facts: &Facts,
    purpose: Purpose,
    is_to_be_left: impl Fn(&Member) -> bool,
    why: &str,
) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (primary, _) = facts.primary(shard).filter(|(primary, _)| is_to_be_left(primary))?;
        let candidate = switchover_candidate(facts, shard, purpose).ok()?;
        Some(switch_to(facts, candidate, format!("pod {} {why}", primary.name)))
    };
    facts.shards.iter().filter_map(each).collect()
}

pub fn requested(facts: &Facts) -> Vec<Verdict> {
    for_member(facts, Request::Switchover, |shard, member| {
        if facts.primary(shard).is_some_and(|(primary, _)| primary.id == member.id) {
            return Ok(vec![close(facts, Request::Switchover, None)]);
        }
        match switchover_candidate(facts, shard, Purpose::Promote(member.id)).err() {
            Some(lack) if !facts.is_switching(shard.index) => match lack {
                NoCandidate::NotInSync => Err("it is not a replica in sync"),
                NoCandidate::DiskFailing => Err("it cannot write its data to disk"),
                _ => Ok(vec![await_candidate(reason::REQUEST_PENDING, shard, lack)]),
            },
            _ => Ok(vec![switch_to(facts, member, "it was requested".to_owned())]),
        }
    })
}
