//! Waits until writes work on every shard and every member holds a copy.

use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::timing::OVERDUE;
use valkey_operator_plan::Finding;
use valkey_operator_resources::exporter;

use crate::availability::outage;
use crate::facts::Facts;
use crate::snapshot::{FULL_PERCENT, Member, Shard, Timer};
use crate::stages::verdicts::{blocked_after, request_command};
use crate::step::Verdict;
use crate::text::{mebibytes, percent, share_of_keys};

/// kube-proxy programs a new endpoint up to this long after its pod is Ready.
const PROXY_LAG: Duration = Duration::from_secs(1);
const REPEATED_SYNCS: u64 = 3;
const SIDECAR_TIMEOUT: Duration = Duration::from_secs(15);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let mut verdicts: Vec<_> = facts
        .active_shards()
        .flat_map(|shard| shard.kept().filter_map(|member| progress(facts, shard, member)))
        .collect();
    if !facts.is_formed() {
        return verdicts;
    }
    verdicts
        .extend(facts.voting_shards().filter_map(|shard| outage(facts, shard)).map(Verdict::wait));
    verdicts.extend(facts.shards.iter().filter_map(|shard| drain_blocked(facts, shard)));
    verdicts
}

/// A shard that went on without this member may have a primary whose claim does not outrank the member's.
fn start_blocked(facts: &Facts, shard: &Shard, member: &Member, why: &str) -> Verdict {
    let evidence = format!("Pod {} does not start its server: {why}", member.name);
    let finding = Finding::new(reason::START_HELD, evidence);
    if !facts.is_formed() && member.agent.as_ref().is_some_and(|agent| agent.damaged) {
        let pvc = facts.blueprint.pvc_name(member.id);
        return Verdict::blocked(finding.fix(format!(
            "Create this resource with the mode and settings that wrote the volume, or repair the files in its /data. \
             To discard its data, delete PVC {pvc} and the pod."
        )));
    }
    if facts.primary(shard).is_none() || !facts.has_lasted(Timer::Down(member.id), OVERDUE) {
        return Verdict::wait(finding);
    }
    let command = request_command(facts, Request::Rebuild, &member.name);
    Verdict::blocked(finding.fix(format!("Its shard has a primary, so rebuild it with: {command}")))
}

fn progress(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let name = &member.name;
    let wait = |reason, doing: &str| {
        Some(Verdict::wait(Finding::new(reason, format!("Pod {name} {doing}"))))
    };
    let agent = member.agent.as_ref()?;
    let Some(view) = member.view() else {
        return match &agent.detail {
            _ if agent.stall.is_some() => None,
            Some(why) if member.is_start_blocked() => {
                Some(start_blocked(facts, shard, member, why))
            }
            Some(why) => {
                wait(reason::PODS_STARTING, &format!("is starting its server again: {why}"))
            }
            None => wait(reason::PODS_STARTING, "is starting its server"),
        };
    };
    // Only the agent sees copies that end and are dropped at once, and those from an outside source.
    let counted = facts.further_sync_attempts(shard, member).unwrap_or_default();
    // A full volume is the cause then, and is named as that.
    if counted.max(agent.sync_attempts.into()) >= REPEATED_SYNCS
        && !member.is_disk_above(FULL_PERCENT)
    {
        return Some(Verdict::blocked(repeating_sync(facts, shard, member)));
    }
    let primary = facts.primary(shard).filter(|(it, _)| it.id != member.id).map(|(_, it)| &it.info);
    let is_syncing = view.info.upstream.is_some_and(|link| link.syncing);
    if let Some(primary) = primary.filter(|_| is_syncing) {
        match view.info.loading {
            Some(_) => {
                let share = share_of_keys(view.info.loaded_keys, primary.keys);
                wait(reason::LOADING, &format!("is loading its primary's data: {share}"))
            }
            None => {
                let share = share_of_keys(primary.saved_keys, primary.keys);
                wait(reason::SYNCING, &format!("is receiving its primary's data: {share}"))
            }
        }
    } else if let Some(done) = view.info.loading {
        let (done, total) = (percent(done.into(), 100), mebibytes(view.info.loading_bytes));
        wait(reason::LOADING, &format!("is loading its data: {done}% of {total}"))
    } else if facts.waits_to_join(member) {
        wait(reason::JOINING, "is waiting for other pods to join first")
    } else if !facts.is_in_sync(shard, member) {
        match view.follows() {
            Some(_) => wait(reason::SYNCING, "is catching up with its primary"),
            None => wait(reason::JOINING, "is joining its shard"),
        }
    } else if facts.unheard_by(member).next().is_some()
        || (!member.is_abridged
            && facts.active_shards().flat_map(Shard::live).any(|(_, other)| !view.agrees_on(other)))
    {
        wait(reason::JOINING, "is learning the cluster's layout")
    } else if facts.is_empty_shard(shard) {
        None
    } else if view.owns_slots() && facts.current_tenure(shard).is_none() {
        wait(reason::JOINING, "has not yet reported how it became primary")
    } else if let Some(sidecar) = member.pod.as_ref().and_then(|pod| pod.unready_sidecar.as_ref()) {
        let finding = Finding::new(
            reason::CONTAINER_FAILING,
            format!("Container {sidecar} is not ready, which keeps pod {name} out of the Service"),
        );
        let field = if sidecar == exporter::CONTAINER { "metrics" } else { "pod.containers" };
        Some(blocked_after(
            facts,
            Timer::FullyReplicated,
            SIDECAR_TIMEOUT,
            finding.fix(format!("Correct it in spec.{field}.")),
        ))
    } else if member.pod.as_ref().is_some_and(|pod| !pod.ready)
        || !facts
            .has_lasted(Timer::Routable, if facts.was_ready() { Duration::ZERO } else { PROXY_LAG })
    {
        wait(reason::JOINING, "is about to be added to the Service")
    } else {
        None
    }
}

fn repeating_sync(facts: &Facts, shard: &Shard, member: &Member) -> Finding {
    let overflowed = facts.primary(shard).is_some_and(|(_, view)| view.info.buffer_overflows > 0);
    let (cause, fix) = match overflowed {
        true => (
            ": the primary's replication buffer overflows before the copy is done",
            "Write less for a while, or raise the memory limit or the client-output-buffer-limit.",
        ),
        false => ("", "Look for the cause in the logs of both pods."),
    };
    Finding::new(
        reason::SYNC_REPEATING,
        format!("Pod {} keeps starting its full sync again{cause}", member.name),
    )
    .fix(fix)
}

fn drain_blocked(facts: &Facts, shard: &Shard) -> Option<Verdict> {
    valkey_operator_resources::workload::disruption_budget(&facts.blueprint, shard.index)?;
    let is_cordoned = |member: &&Member| {
        !member.is_terminating() && facts.node_of(member).is_some_and(|node| node.cordoned)
    };
    let member = facts.in_sync(shard).find(is_cordoned)?;
    let (node, index) = (member.node_name()?, shard.index);
    let evidence = format!(
        "Node {node} cannot be drained of pod {} while another pod of shard {index} is down",
        member.name
    );
    let finding = Finding::new(reason::DRAIN_BLOCKED, evidence)
        .fix("The drain continues once that pod is in sync.");
    facts.has_lasted(Timer::ShortOfCopies(index), DRAIN_TIMEOUT).then(|| Verdict::warn(finding))
}
