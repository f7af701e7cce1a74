//! One-off requests, made by annotation.

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::MemberId;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{Member, Shard};
use crate::step::{Step, Verdict};

/// Marks pods for the rolling update, which does the rest.
pub fn restart(facts: &Facts) -> Vec<Verdict> {
    let Some(value) = facts.requests.get(&Request::Restart).map(|value| value.trim()) else {
        return Vec::new();
    };
    let named: Vec<_> = facts
        .members()
        .filter(|member| member.pod.is_some() && (value == "all" || member.name == value))
        .collect();
    let mark = |member: &&Member| {
        let pod = member.pod.as_ref().filter(|pod| !pod.marked_for_restart && !pod.terminating)?;
        Some(Verdict::act(
            Step::MarkForRestart { member: member.id, uid: pod.uid.clone() },
            "a restart was requested",
        ))
    };
    let marks: Vec<_> = named.iter().filter_map(mark).collect();
    let refusal =
        named.is_empty().then_some("there is no such pod; its value must be all, or a pod's name");
    if marks.is_empty() { vec![close(facts, Request::Restart, refusal)] } else { marks }
}

pub fn unknown(facts: &Facts) -> Vec<Verdict> {
    let known =
        || Request::ALL.iter().map(|request| request.annotation()).collect::<Vec<_>>().join(", ");
    let warn = |key| {
        Finding::new(reason::UNKNOWN_REQUEST, format!("Annotation {key} is not a request"))
            .fix(format!("Remove it. The requests are {}.", known()))
    };
    facts.unknown_requests.iter().map(warn).map(Verdict::warn).collect()
}

/// Other stages act on this request. It is closed as soon as it is not needed, so that it never
/// applies to a later failure.
pub fn accept_loss(facts: &Facts) -> Vec<Verdict> {
    if !facts.requests.contains_key(&Request::AcceptLoss) {
        return Vec::new();
    }
    match facts.shards.iter().find(|shard| facts.accepts_loss(shard)) {
        None => {
            vec![close(facts, Request::AcceptLoss, Some("its value must be a shard's number"))]
        }
        Some(shard) if is_decided(facts, shard) && !facts.does_copier_need_consent() => {
            vec![close(facts, Request::AcceptLoss, None)]
        }
        Some(_) => Vec::new(),
    }
}

fn is_decided(facts: &Facts, shard: &Shard) -> bool {
    facts.primary(shard).is_some_and(|(primary, view)| {
        let needs_write_lease =
            facts.is_fenced() && view.owns_slots() && view.info.good_replicas == Some(0);
        let is_to_follow = facts.blueprint.source().is_some_and(|source| {
            view.info.source != Some(source)
                || !facts.is_fully_replicated(shard)
                || !view.info.is_linked_replica()
        });
        let is_to_leave = facts.blueprint.source().is_none()
            && shard.record().is_some_and(|record| record.source.is_some());
        !needs_write_lease
            && !is_to_follow
            && !is_to_leave
            && primary.serves_replicas()
            && facts.unowned_slots().is_none_or(|slots| slots.is_empty())
    })
}

/// A request that cannot be carried out now is refused, so that it never fires at some later time.
pub fn for_member(
    facts: &Facts,
    request: Request,
    plan: impl Fn(&Shard, &Member) -> Result<Vec<Verdict>, &'static str>,
) -> Vec<Verdict> {
    let Some(name) = facts.requests.get(&request) else { return Vec::new() };
    let target = facts
        .shards
        .iter()
        .find_map(|shard| Some((shard, shard.kept().find(|member| member.name == name.trim())?)));
    let planned = target
        .ok_or("its value must be the name of one of this cluster's pods")
        .and_then(|(shard, member)| plan(shard, member));
    planned.unwrap_or_else(|why| vec![close(facts, request, Some(why))])
}

pub fn close(facts: &Facts, request: Request, refusal: Option<&str>) -> Verdict {
    close_after(facts, request, refusal, None)
}

pub fn close_after(
    facts: &Facts,
    request: Request,
    refusal: Option<&str>,
    after: Option<MemberId>,
) -> Verdict {
    let value = facts.requests.get(&request).cloned().unwrap_or_default();
    Verdict::act(
        Step::CloseRequest { request, value, refusal: refusal.map(str::to_owned), after },
        refusal.unwrap_or("it is done"),
    )
}
