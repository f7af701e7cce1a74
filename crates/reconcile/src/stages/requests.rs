//! One-off requests, made by annotation.

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::MemberId;
use valkey_operator_plan::Finding;

use super::{await_files, switch_to};
use crate::gate::may_discard;
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Step, Verdict};

const REQUESTED: &str = "it was requested";

pub fn switchover(snapshot: &Snapshot) -> Vec<Verdict> {
    for_member(snapshot, Request::Switchover, |shard, member| {
        if snapshot.primary(shard).is_some_and(|(primary, _)| primary.id == member.id) {
            Ok(vec![close(snapshot, Request::Switchover, None)])
        } else if snapshot.is_switching(shard.index) {
            Ok(vec![switch_to(snapshot, member, REQUESTED.to_owned())])
        } else if !snapshot.is_well(shard, member) {
            Err("it is not a replica in sync")
        } else if !member.has_working_disk() {
            Err("it cannot write its data to disk")
        } else if !member.has_current_files() {
            Ok(vec![await_files(reason::REQUEST_PENDING, shard)])
        } else {
            Ok(vec![switch_to(snapshot, member, REQUESTED.to_owned())])
        }
    })
}

pub fn rebuild(snapshot: &Snapshot) -> Vec<Verdict> {
    for_member(snapshot, Request::Rebuild, |shard, member| {
        let wait = || {
            let finding =
                Finding::new(reason::REQUEST_PENDING, "The rebuild waits for a switchover");
            Ok(vec![Verdict::wait(finding)])
        };
        // The members learn of a switchover one by one, and are not all read at one instant.
        let refuse = |why| if snapshot.has_just_switched(shard.index) { wait() } else { Err(why) };
        if snapshot.primary(shard).is_some_and(|(primary, _)| primary.id == member.id) {
            let heir = snapshot
                .in_sync(shard)
                .filter(|other| other.id != member.id && !other.is_terminating())
                .min_by_key(|other| (!other.can_lead(), !other.has_working_disk()));
            return match heir {
                None => refuse("it has the only copy"),
                Some(heir) if !heir.has_working_disk() => {
                    refuse("no replica can write its data to disk; rebuild one of those first")
                }
                Some(heir) if !heir.can_lead() => {
                    Ok(vec![await_files(reason::REQUEST_PENDING, shard)])
                }
                Some(heir) => {
                    let why = format!("pod {} is to be rebuilt", member.name);
                    Ok(vec![switch_to(snapshot, heir, why)])
                }
            };
        }
        if snapshot.is_switching(shard.index) {
            return wait();
        }
        if let Err(why) = may_discard(snapshot, shard, member) {
            return refuse(why);
        }
        let claim = member
            .claim
            .as_ref()
            .map(|claim| Step::DeleteClaim { member: member.id, uid: claim.uid.clone() });
        let steps = match member
            .pod
            .as_ref()
            .map(|pod| (pod.ready && !snapshot.holds_nothing(shard), pod.uid.clone()))
        {
            // The budget may refuse, and a deleted claim cannot be taken back.
            Some((true, uid)) => [Some(Step::EvictPod { member: member.id, uid }), claim],
            // This pod may be replaced at once, and the new one must not find the old claim.
            Some((false, uid)) => [claim, Some(Step::DeletePod { member: member.id, uid })],
            None => [claim, None],
        };
        let steps =
            steps.into_iter().flatten().map(|step| Verdict::act(step, "a rebuild was requested"));
        Ok(steps.chain([close_after(snapshot, Request::Rebuild, None, Some(member.id))]).collect())
    })
}

/// Marks pods for the roll, which does the rest.
pub fn restart(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some(value) = snapshot.requests.get(&Request::Restart).map(|value| value.trim()) else {
        return Vec::new();
    };
    let named: Vec<_> = snapshot
        .members()
        .filter(|member| member.pod.is_some() && (value == "all" || member.name == value))
        .collect();
    let mark = |member: &&Member| {
        let pod = member.pod.as_ref().filter(|pod| !pod.condemned && !pod.terminating)?;
        Some(Verdict::act(
            Step::Condemn { member: member.id, uid: pod.uid.clone() },
            "a restart was requested",
        ))
    };
    let marks: Vec<_> = named.iter().filter_map(mark).collect();
    let refusal =
        named.is_empty().then_some("there is no such pod; its value must be all, or a pod's name");
    if marks.is_empty() { vec![close(snapshot, Request::Restart, refusal)] } else { marks }
}

pub fn unknown(snapshot: &Snapshot) -> Vec<Verdict> {
    let known =
        || Request::ALL.iter().map(|request| request.annotation()).collect::<Vec<_>>().join(", ");
    let warn = |key| {
        Finding::new(reason::UNKNOWN_REQUEST, format!("Annotation {key} is not a request"))
            .fix(format!("Remove it. The requests are {}.", known()))
    };
    snapshot.unknown_requests.iter().map(warn).map(Verdict::warn).collect()
}

/// Other stages act on this request. It is closed as soon as it is not needed, so that it never
/// applies to a later failure.
pub fn accept_loss(snapshot: &Snapshot) -> Vec<Verdict> {
    if !snapshot.requests.contains_key(&Request::AcceptLoss) {
        return Vec::new();
    }
    match snapshot.shards.iter().find(|shard| snapshot.accepts_loss(shard)) {
        None => {
            vec![close(snapshot, Request::AcceptLoss, Some("its value must be a shard's number"))]
        }
        Some(shard) if is_decided(snapshot, shard) => {
            vec![close(snapshot, Request::AcceptLoss, None)]
        }
        Some(_) => Vec::new(),
    }
}

fn is_decided(snapshot: &Snapshot, shard: &Shard) -> bool {
    snapshot.primary(shard).is_some_and(|(primary, view)| {
        let needs_grant =
            snapshot.is_fenced() && view.owns_slots() && view.info.good_replicas == Some(0);
        let is_to_follow = snapshot.blueprint.source().is_some_and(|source| {
            view.info.source != Some(source)
                || !snapshot.is_whole(shard)
                || !view.info.is_linked_replica()
        });
        let is_to_leave = snapshot.blueprint.source().is_none()
            && shard.lead().is_some_and(|lead| lead.source.is_some());
        !needs_grant
            && !is_to_follow
            && !is_to_leave
            && primary.is_admitted()
            && snapshot.unowned_slots().is_none_or(|slots| slots.is_empty())
    })
}

/// A request that cannot be carried out now is refused, so that it never fires at some later time.
fn for_member(
    snapshot: &Snapshot,
    request: Request,
    plan: impl Fn(&Shard, &Member) -> Result<Vec<Verdict>, &'static str>,
) -> Vec<Verdict> {
    let Some(name) = snapshot.requests.get(&request) else { return Vec::new() };
    let target = snapshot
        .shards
        .iter()
        .find_map(|shard| Some((shard, shard.kept().find(|member| member.name == name.trim())?)));
    let planned = target
        .ok_or("its value must be the name of one of this cluster's pods")
        .and_then(|(shard, member)| plan(shard, member));
    planned.unwrap_or_else(|why| vec![close(snapshot, request, Some(why))])
}

pub fn close(snapshot: &Snapshot, request: Request, refusal: Option<&str>) -> Verdict {
    close_after(snapshot, request, refusal, None)
}

fn close_after(
    snapshot: &Snapshot,
    request: Request,
    refusal: Option<&str>,
    after: Option<MemberId>,
) -> Verdict {
    let value = snapshot.requests.get(&request).cloned().unwrap_or_default();
    Verdict::act(
        Step::CloseRequest { request, value, refusal: refusal.map(str::to_owned), after },
        refusal.unwrap_or("it is done"),
    )
}
