//! Waits until writes work on every shard and every member holds a copy.

use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::exporter;

use super::{OVERDUE, blocked_after, request_command};
use crate::memory::Sign;
use crate::snapshot::{Member, Shard};
use crate::status::reign;
use crate::{Snapshot, Verdict};

/// kube-proxy programs a new endpoint up to this long after its pod is Ready.
const PROXY_LAG: Duration = Duration::from_secs(1);
const REPEATED_SYNCS: u64 = 3;
const SIDECAR_PATIENCE: Duration = Duration::from_secs(15);
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);
/// Progress is rounded, so that status is not written on every pass.
const PERCENT_STEP: u8 = 5;

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let mut verdicts: Vec<_> = snapshot
        .standing()
        .flat_map(|shard| shard.kept().filter_map(|member| progress(snapshot, shard, member)))
        .collect();
    if !snapshot.is_formed() {
        return verdicts;
    }
    verdicts
        .extend(snapshot.voters().filter_map(|shard| snapshot.outage(shard)).map(Verdict::wait));
    verdicts.extend(snapshot.shards.iter().filter_map(|shard| drain_blocked(snapshot, shard)));
    verdicts
}

/// A shard that went on without this member may have a primary whose claim does not outrank the member's.
fn held(snapshot: &Snapshot, shard: &Shard, member: &Member, why: &str) -> Verdict {
    let evidence = format!("Pod {} does not start its server: {why}", member.name);
    let finding = Finding::new(reason::START_HELD, evidence);
    if !snapshot.is_formed() && member.agent.as_ref().is_some_and(|agent| agent.damaged) {
        let claim = snapshot.blueprint.claim_name(member.id);
        return Verdict::blocked(finding.fix(format!(
            "Create this resource with the mode and settings that wrote the volume, or mend the files in its /data. \
             To give its data up, delete claim {claim} and the pod."
        )));
    }
    if snapshot.primary(shard).is_none() || !snapshot.has_lasted(Sign::Down(member.id), OVERDUE) {
        return Verdict::wait(finding);
    }
    let command = request_command(snapshot, Request::Rebuild, &member.name);
    Verdict::blocked(finding.fix(format!("Its shard has a primary, so rebuild it with: {command}")))
}

fn progress(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Option<Verdict> {
    let name = &member.name;
    let wait = |reason, doing: &str| {
        Some(Verdict::wait(Finding::new(reason, format!("Pod {name} {doing}"))))
    };
    let agent = member.agent.as_ref()?;
    let Some(view) = member.view() else {
        return match &agent.detail {
            Some(why) if member.is_held() => Some(held(snapshot, shard, member, why)),
            Some(why) => {
                wait(reason::PODS_STARTING, &format!("is starting its server again: {why}"))
            }
            None => wait(reason::PODS_STARTING, "is starting its server"),
        };
    };
    // Only the agent sees copies that end and are dropped at once, and those from an outside source.
    let counted = snapshot.further_sync_attempts(shard, member).unwrap_or_default();
    if counted.max(agent.sync_attempts.into()) >= REPEATED_SYNCS {
        return Some(Verdict::blocked(repeating_sync(snapshot, shard, member)));
    }
    if let Some(percent) = view.info.loading {
        wait(
            reason::LOADING,
            &format!("is loading its data: {}%", percent / PERCENT_STEP * PERCENT_STEP),
        )
    } else if !snapshot.is_in_sync(shard, member) {
        match view.follows() {
            Some(_) => wait(reason::SYNCING, "is catching up with its primary"),
            None => wait(reason::JOINING, "is joining its shard"),
        }
    } else if snapshot.unheard_by(member).next().is_some()
        || snapshot.standing().flat_map(Shard::live).any(|(_, other)| !view.agrees_on(other))
    {
        wait(reason::JOINING, "is learning the cluster's layout")
    } else if snapshot.is_vacant(shard) {
        None
    } else if view.owns_slots() && reign(snapshot, shard).is_none() {
        wait(reason::JOINING, "has yet to say how it became primary")
    } else if let Some(sidecar) = member.pod.as_ref().and_then(|pod| pod.unready_sidecar.as_ref()) {
        let finding = Finding::new(
            reason::CONTAINER_FAILING,
            format!("Container {sidecar} is not ready, which keeps pod {name} out of the Service"),
        );
        let field = if sidecar == exporter::CONTAINER { "metrics" } else { "pod.containers" };
        Some(blocked_after(
            snapshot,
            Sign::Whole,
            SIDECAR_PATIENCE,
            finding.fix(format!("Correct it in spec.{field}.")),
        ))
    } else if member.pod.as_ref().is_some_and(|pod| !pod.ready)
        || !snapshot.has_lasted(Sign::Routable, PROXY_LAG)
    {
        wait(reason::JOINING, "is about to be added to the Service")
    } else {
        None
    }
}

fn repeating_sync(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Finding {
    let overflowed =
        snapshot.primary(shard).is_some_and(|(_, view)| view.info.buffer_overflows > 0);
    let (cause, fix) = match overflowed {
        true => (
            ": the primary's replication buffer overflows before the copy is done",
            "Write less for a while, or give the buffer more room: more memory, or a higher client-output-buffer-limit.",
        ),
        false => ("", "Look for the cause in the logs of both pods."),
    };
    Finding::new(
        reason::SYNC_REPEATING,
        format!("Pod {} keeps starting its full sync again{cause}", member.name),
    )
    .fix(fix)
}

fn drain_blocked(snapshot: &Snapshot, shard: &Shard) -> Option<Verdict> {
    valkey_operator_resources::workload::disruption_budget(&snapshot.blueprint, shard.index)?;
    let is_cordoned = |member: &&Member| {
        !member.is_terminating() && snapshot.node_of(member).is_some_and(|node| node.cordoned)
    };
    let member = snapshot.in_sync(shard).find(is_cordoned)?;
    let (node, index) = (member.node_name()?, shard.index);
    let evidence = format!(
        "Node {node} cannot be drained of pod {} while another member of shard {index} is away",
        member.name
    );
    let finding = Finding::new(reason::DRAIN_BLOCKED, evidence)
        .fix("The drain goes on once that member is in sync.");
    snapshot.has_lasted(Sign::ShortOfCopies(index), DRAIN_PATIENCE).then(|| Verdict::warn(finding))
}

impl Snapshot {
    /// Why a write to this shard would fail, if it would.
    pub(crate) fn outage(&self, shard: &Shard) -> Option<Finding> {
        let why = match self.primary(shard) {
            None => "it has no primary in reach",
            Some((_, view)) if view.info.loading.is_some() => "its primary is loading",
            Some((_, view)) if view.info.standalone && !view.owns_slots() => return None,
            Some((_, view)) if !view.info.cluster_ok => {
                "its primary has just started, or does not hear most of the others"
            }
            Some((_, view)) if view.info.good_replicas == Some(0) => {
                "its primary has no replica in sync, or has yet to hear from the others"
            }
            Some((_, view)) if view.info.persistence.failing => "its primary cannot write to disk",
            Some((_, view)) if view.info.out_of_memory => "its primary is out of memory",
            Some((_, view))
                if self.views().any(|other| other.owns_slots() && !other.agrees_on(view))
                    && self.previous.slots_to_move.is_none() =>
            {
                "other shards do not know its primary yet"
            }
            Some(_) if !self.has_lasted(Sign::Routable, Duration::ZERO) => {
                "the Service does not lead to any of its pods yet"
            }
            Some(_) => return None,
        };
        Some(Finding::new(
            reason::SHARD_UNAVAILABLE,
            format!("Shard {} takes no writes: {why}", shard.index),
        ))
    }
}
