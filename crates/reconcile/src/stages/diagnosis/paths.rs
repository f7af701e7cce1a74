//! Says which network path is blocked.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_contract::port;
use valkey_operator_contract::timing::OVERDUE;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{Member, Server, Shard, Timer};
use crate::stages::verdicts::blocked_after;
use crate::step::Verdict;

const TIMEOUT: Duration = Duration::from_secs(10);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let members =
        facts.active_shards().flat_map(|shard| shard.kept().map(move |member| (shard, member)));
    let present =
        members.filter(|(_, member)| !member.is_terminating() && !facts.is_on_lost_node(member));
    let bus_timeout = facts.bus_timeout();
    let each = |(shard, member)| {
        from_operator(facts, member)
            .or_else(|| bus(facts, member, bus_timeout))
            .or_else(|| replication(facts, shard, member))
            .or_else(|| between_agents(facts, shard, member))
    };
    present.filter_map(each).collect()
}

fn from_operator(facts: &Facts, member: &Member) -> Option<Verdict> {
    let (name, timer) = (&member.name, Timer::Unanswered(member.id));
    if member.is_silence_explained() || !facts.has_lasted(timer, Duration::ZERO) {
        return None;
    }
    let (port, why) = match &member.server {
        Server::Silent(_) if member.agent.as_ref().is_some_and(|agent| agent.hung) => {
            let finding = Finding::new(
                reason::SERVER_UNUSABLE,
                format!("The server of pod {name} does not answer its own agent"),
            );
            let has_primary =
                facts.shard(member.id.shard).is_some_and(|shard| facts.primary(shard).is_some());
            let fix = match has_primary || member.has_volume() {
                true => "Look at its log, then delete the pod.",
                false => {
                    "Look at its log. It may have the only copy, which deleting the pod would lose."
                }
            };
            return Some(blocked_after(facts, timer, TIMEOUT, finding.fix(fix)));
        }
        Server::Unusable(why) => {
            let finding = Finding::new(
                reason::SERVER_UNUSABLE,
                format!("The server of pod {name} cannot be used: {why}"),
            );
            let fix = "spec.image must be Valkey 8.0 or later, and nothing else may change its ACL or certificates.";
            return Some(blocked_after(facts, timer, TIMEOUT, finding.fix(fix)));
        }
        Server::Silent(why) => (port::TLS, why.as_str()),
        Server::Refused => (port::TLS, "connection refused"),
        Server::Up(_) | Server::NotAsked => (port::AGENT, "no answer"),
    };
    if member.is_slow {
        let evidence =
            format!("Pod {name} accepts connections on port {port}, and does not answer in time");
        let fix = "Check that the pod, its node and the operator have enough CPU, and that the network passes large packets.";
        let finding = Finding::new(reason::SERVER_UNUSABLE, evidence).fix(fix);
        return Some(blocked_after(facts, timer, OVERDUE, finding));
    }
    if !facts.has_lasted(timer, TIMEOUT) {
        return Some(Verdict::wait(Finding::new(
            reason::JOINING,
            format!("Pod {name} does not answer the operator"),
        )));
    }
    let node = member.node_name().unwrap_or_default();
    let evidence = format!("The operator cannot reach pod {name} on port {port} ({why})");
    let allow = format!("ports {} and {} from the operator's pods", port::TLS, port::AGENT);
    Some(blocked(facts, Finding::new(reason::OPERATOR_PATH_BLOCKED, evidence), &allow, node))
}

fn bus(facts: &Facts, member: &Member, time_limit: Duration) -> Option<Verdict> {
    let other = facts.unheard_for(member.id, time_limit)?;
    let evidence = format!(
        "Pod {} cannot reach pod {} on the cluster bus, port {}",
        member.name,
        other.name,
        port::BUS
    );
    Some(between_pods(facts, Finding::new(reason::BUS_BLOCKED, evidence), member))
}

fn replication(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let (primary, view) =
        facts.primary(shard).filter(|_| facts.has_lasted(Timer::Unlinked(member.id), TIMEOUT))?;
    // A primary that is forking has heard the replica, and one that may not serve replicas refuses it on purpose.
    if view.info.syncing_replicas > 0
        || !primary.serves_replicas()
        || primary.exhausted_client_limit().is_some()
        || facts.awaits_source(shard)
    {
        return None;
    }
    let evidence = format!(
        "Pod {} cannot replicate from pod {} on port {}",
        member.name,
        primary.name,
        port::TLS
    );
    Some(between_pods(facts, Finding::new(reason::REPLICATION_BLOCKED, evidence), member))
}

/// The cluster works without this path, as it did with agents of the first release.
fn between_agents(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let (primary, _) = facts
        .primary(shard)
        .filter(|_| facts.has_lasted(Timer::AgentUnreachable(member.id), TIMEOUT))?;
    let evidence = format!(
        "The agent of pod {} cannot reach that of pod {} on port {}, so a busy primary can be replaced, and clients can get errors in a switchover",
        primary.name,
        member.name,
        port::AGENT
    );
    Some(Verdict::warn(
        Finding::new(reason::AGENT_PATH_BLOCKED, evidence)
            .fix(format!("Allow {}.", ports_between_pods(facts))),
    ))
}

fn between_pods(facts: &Facts, finding: Finding, member: &Member) -> Verdict {
    blocked(facts, finding, &ports_between_pods(facts), member.node_name().unwrap_or_default())
}

fn ports_between_pods(facts: &Facts) -> String {
    let [first, second, third] = port::between_members(facts.is_replication_mode());
    format!("ports {first}, {second} and {third} between the cluster's pods")
}

fn blocked(facts: &Facts, finding: Finding, allow: &str, node: &str) -> Verdict {
    Verdict::blocked(finding.fix(match facts.network_policies.join(", ") {
        none if none.is_empty() => {
            format!("No NetworkPolicy selects the pods. Check that node {node} is up, and that the network allows {allow}, outside any service mesh's proxy.")
        }
        policies => format!("These NetworkPolicies select the pods: {policies}. Remove them, or allow {allow}."),
    }))
}
