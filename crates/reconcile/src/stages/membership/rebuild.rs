//! Replaces a member and its volume, on request.

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_topology::planner::NoCandidate;

use crate::facts::Facts;
use crate::failover::{Purpose, switchover_candidate};
use crate::stages::failover::switchover::{await_candidate, switch_to};
use crate::stages::requests::{close_after, for_member};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    for_member(facts, Request::Rebuild, |shard, member| {
        let wait = || {
            let finding =
                Finding::new(reason::REQUEST_PENDING, "The rebuild waits for a switchover");
            Ok(vec![Verdict::wait(finding)])
        };
        // The members learn of a switchover one by one, and are not all read at one instant.
        let refuse = |why| if facts.has_just_switched(shard.index) { wait() } else { Err(why) };
        let needs_eviction = facts.needs_eviction(member) && !facts.holds_nothing(shard);
        let is_primary = facts.primary(shard).is_some_and(|(primary, _)| primary.id == member.id);
        let is_one_of_several =
            if is_primary { facts.in_sync(shard).count() > 1 } else { needs_eviction };
        // With no budget, nothing keeps an evicted primary from switching over to the pod that is rebuilt.
        if is_one_of_several && facts.blueprint.spec.replicas == 0 {
            return Err("spec.replicas is 0, and its shard still has another pod");
        }
        if is_primary {
            return match switchover_candidate(facts, shard, Purpose::RemovePrimary) {
                Ok(candidate) => Ok(vec![switch_to(
                    facts,
                    candidate,
                    format!("pod {} is to be rebuilt", member.name),
                )]),
                Err(NoCandidate::NotInSync) => refuse("it has the only copy"),
                Err(NoCandidate::DiskFailing) => {
                    refuse("no replica can write its data to disk; rebuild one of those first")
                }
                Err(lack) => Ok(vec![await_candidate(reason::REQUEST_PENDING, shard, lack)]),
            };
        }
        if facts.is_switching(shard.index) {
            return wait();
        }
        if let Err(why) = facts.may_discard(shard, member) {
            return refuse(why);
        }
        let pvc = member
            .pvc
            .as_ref()
            .map(|pvc| Step::DeletePvc { member: member.id, uid: pvc.uid.clone() });
        let steps = match member.pod.as_ref().map(|pod| (needs_eviction, pod.uid.clone())) {
            // The budget may refuse, and a deleted PVC cannot be taken back.
            Some((true, uid)) => [Some(Step::EvictPod { member: member.id, uid }), pvc],
            // This pod may be replaced at once, and the new one must not find the old PVC.
            Some((false, uid)) => [pvc, Some(Step::DeletePod { member: member.id, uid })],
            None => [pvc, None],
        };
        let steps =
            steps.into_iter().flatten().map(|step| Verdict::act(step, "a rebuild was requested"));
        Ok(steps.chain([close_after(facts, Request::Rebuild, None, Some(member.id))]).collect())
    })
}
