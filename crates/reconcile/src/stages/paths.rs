//! Says which network path is blocked.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_contract::port;
use valkey_operator_plan::Finding;

use super::blocked_after;
use crate::memory::Sign;
use crate::snapshot::{Member, Server, Shard};
use crate::{Snapshot, Verdict};

const PATIENCE: Duration = Duration::from_secs(10);
const BUS_TIME_PER_MEMBER: Duration = Duration::from_millis(300);
const MOST_MEMBERS_COUNTED: usize = 50;

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let members =
        snapshot.standing().flat_map(|shard| shard.kept().map(move |member| (shard, member)));
    let present =
        members.filter(|(_, member)| !member.is_terminating() && !snapshot.is_on_lost_node(member));
    let each = |(shard, member)| {
        from_operator(snapshot, member)
            .or_else(|| bus(snapshot, member))
            .or_else(|| replication(snapshot, shard, member))
    };
    present.filter_map(each).collect()
}

impl Snapshot {
    /// How long the bus may take to link every pair. It grows with their number.
    pub(super) fn bus_patience(&self) -> Duration {
        PATIENCE + BUS_TIME_PER_MEMBER * self.members().take(MOST_MEMBERS_COUNTED).count() as u32
    }
}

fn from_operator(snapshot: &Snapshot, member: &Member) -> Option<Verdict> {
    let (name, sign) = (&member.name, Sign::Unanswered(member.id));
    if !snapshot.has_lasted(sign, Duration::ZERO) {
        return None;
    }
    let (port, why) = match &member.server {
        Server::Silent(_) if member.agent.as_ref().is_some_and(|agent| agent.hung) => {
            let finding = Finding::new(
                reason::SERVER_UNUSABLE,
                format!("The server of pod {name} does not answer its own agent"),
            );
            return Some(blocked_after(
                snapshot,
                sign,
                PATIENCE,
                finding.fix("Look at its log, then delete the pod."),
            ));
        }
        Server::Unusable(why) => {
            let finding = Finding::new(
                reason::SERVER_UNUSABLE,
                format!("The server of pod {name} cannot be used: {why}"),
            );
            let fix = "spec.image must be Valkey 8.0 or later, and nothing else may change its ACL or certificates.";
            return Some(blocked_after(snapshot, sign, PATIENCE, finding.fix(fix)));
        }
        Server::Silent(why) => (port::TLS, why.as_str()),
        Server::Refused => (port::TLS, "connection refused"),
        Server::Up(_) | Server::NotAsked => (port::AGENT, "no answer"),
    };
    if !snapshot.has_lasted(sign, PATIENCE) {
        return Some(Verdict::wait(Finding::new(
            reason::JOINING,
            format!("Pod {name} does not answer the operator"),
        )));
    }
    let node = member.node_name().unwrap_or_default();
    let evidence = format!("The operator cannot reach pod {name} on port {port} ({why})");
    let allow = format!("ports {} and {} from the operator's pods", port::TLS, port::AGENT);
    Some(blocked(snapshot, Finding::new(reason::OPERATOR_PATH_BLOCKED, evidence), &allow, node))
}

fn bus(snapshot: &Snapshot, member: &Member) -> Option<Verdict> {
    let other = snapshot
        .unheard_by(member)
        .next()
        .filter(|_| snapshot.has_lasted(Sign::Deaf(member.id), snapshot.bus_patience()))?;
    let evidence = format!(
        "Pod {} cannot reach pod {} on the cluster bus, port {}",
        member.name,
        other.name,
        port::BUS
    );
    Some(between_pods(snapshot, Finding::new(reason::BUS_BLOCKED, evidence), member))
}

fn replication(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Option<Verdict> {
    let (primary, view) = snapshot
        .primary(shard)
        .filter(|_| snapshot.has_lasted(Sign::Unlinked(member.id), PATIENCE))?;
    // A primary that is forking has heard the replica, and one that is not admitted refuses it on purpose.
    if view.info.syncing_replicas > 0 || !primary.is_admitted() || snapshot.awaits_source(shard) {
        return None;
    }
    let evidence = format!(
        "Pod {} cannot replicate from pod {} on port {}",
        member.name,
        primary.name,
        port::TLS
    );
    Some(between_pods(snapshot, Finding::new(reason::REPLICATION_BLOCKED, evidence), member))
}

fn between_pods(snapshot: &Snapshot, finding: Finding, member: &Member) -> Verdict {
    let allow = match snapshot.is_standalone() {
        true => format!("port {} between the cluster's pods", port::TLS),
        false => format!("ports {} and {} between the cluster's pods", port::TLS, port::BUS),
    };
    blocked(snapshot, finding, &allow, member.node_name().unwrap_or_default())
}

fn blocked(snapshot: &Snapshot, finding: Finding, allow: &str, node: &str) -> Verdict {
    Verdict::blocked(finding.fix(match snapshot.network_policies.join(", ") {
        none if none.is_empty() => {
            format!("No NetworkPolicy selects the pods. Check that node {node} is up, and that the network allows {allow}.")
        }
        policies => format!("These NetworkPolicies select the pods: {policies}. Remove them, or allow {allow}."),
    }))
}
