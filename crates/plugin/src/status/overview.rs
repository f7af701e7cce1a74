//! What `status` shows. As JSON it is an interface, so fields are only ever added.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use valkey_operator::reconcile::Facts;
use valkey_operator_api::{
    MemberRole, MemberState, MemberStatus, Mode, ShardStatus, Survives, ValkeyCluster, condition,
};

use super::summary::Summary;
use crate::operator::Presence;
use crate::session::is_ready;
use crate::style::{BAD, GOOD, NOTABLE, bar, or_dash, paint, size, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    name: String,
    namespace: String,
    mode: Mode,
    /// Never on the word of a status that no operator updates.
    pub ready: bool,
    operator: Presence,
    version: Option<String>,
    survives: Option<Survives>,
    conditions: Vec<Condition>,
    pub slots_to_move: Option<u16>,
    pods_to_replace: Option<u16>,
    #[serde(flatten)]
    summary: Summary,
    members: Vec<Member>,
    /// Why the servers' own figures are missing.
    unreachable: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    shard: u16,
    pod: String,
    role: Option<MemberRole>,
    state: MemberState,
    slots: Option<String>,
    keys: Option<u64>,
    memory_bytes: Option<u64>,
    max_memory_bytes: Option<u64>,
    lag_bytes: Option<u64>,
    node: Option<String>,
    zone: Option<String>,
}

impl Overview {
    pub fn of(cluster: &ValkeyCluster, facts: Result<Facts, String>, operator: Presence) -> Self {
        let status = cluster.status.clone().unwrap_or_default();
        let members = status
            .shards
            .iter()
            .flat_map(|shard| shard.members.iter().map(move |member| (shard, member)));
        let members: Vec<_> =
            members.map(|(shard, member)| Member::of(shard, member, facts.as_ref().ok())).collect();
        let is_unresponsive = members.iter().any(|member| member.state == MemberState::Ready)
            && members.iter().all(|member| member.keys.is_none());
        Self {
            name: cluster.name_any(),
            namespace: cluster.namespace().unwrap_or_default(),
            mode: cluster.spec.mode,
            ready: is_ready(cluster) && !matches!(operator, Presence::Absent(_)),
            operator,
            summary: Summary::of(&status),
            version: status.version,
            survives: status.survives,
            conditions: status.conditions,
            slots_to_move: status.slots_to_move,
            pods_to_replace: status.pods_to_replace,
            members,
            unreachable: facts
                .err()
                .or(is_unresponsive
                    .then(|| "no pod answers through kubectl port-forward".to_owned())),
        }
    }

    /// `most_slots` is the most that have been seen waiting to move.
    pub fn render(&self, most_slots: u16, now: Timestamp) -> Result<String> {
        let survives = self
            .survives
            .map(|survives| format!(", survives the loss of: {survives:?}"))
            .unwrap_or_default();
        let mut lines = vec![format!(
            "{}/{}: {:?}, Valkey {}{survives}",
            self.namespace,
            self.name,
            self.mode,
            or_dash(self.version.as_ref())
        )];
        lines.extend(self.health());
        let pods = self.members.len() as u64;
        let in_sync =
            self.members.iter().filter(|member| member.state == MemberState::Ready).count() as u64;
        lines.extend((in_sync < pods).then(|| format!("Pods in sync  {}", bar(in_sync, pods))));
        lines.extend(
            self.pods_to_replace.map(|left| {
                format!("Pods replaced {}", bar(pods.saturating_sub(left.into()), pods))
            }),
        );
        lines.extend(self.slots_to_move.map(|left| {
            format!(
                "Slots moved   {}",
                bar(most_slots.saturating_sub(left).into(), most_slots.into())
            )
        }));
        lines.extend(self.missing_figures());
        lines.extend(self.summary.lines(now));
        let heading = "SHARD\tPOD\tROLE\tSTATE\tSLOTS\tKEYS\tMEMORY\tLAG\tNODE\tZONE".to_owned();
        Ok(format!(
            "{}\n\n{}",
            lines.join("\n"),
            table([heading].into_iter().chain(self.members.iter().map(Member::row)))?
        ))
    }

    fn health(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(match &self.operator {
            Presence::Running => None,
            Presence::Absent(why) => Some(format!(
                "{}: {why}.\nConditions, roles and states are as it last saw them, and may be wrong by now.",
                paint(BAD, "NO OPERATOR IS UPDATING THIS CLUSTER")
            )),
            Presence::Unknown(why) => {
                Some(format!("Not checked whether an operator keeps this up to date: {why}"))
            }
        });
        for found in &self.conditions {
            let (colour, word) = match found.type_.as_str() {
                condition::WARNING => (NOTABLE, "Warning"),
                condition::READY if self.ready => (GOOD, "Ready"),
                condition::READY if matches!(self.operator, Presence::Absent(_)) => {
                    (NOTABLE, "Last known")
                }
                condition::READY => (BAD, "Not ready"),
                _ => continue,
            };
            lines.push(format!("{} ({}): {}", paint(colour, word), found.reason, found.message));
        }
        lines
    }

    /// For a user who cannot check the operator, this is the sign of a status that is out of date.
    fn missing_figures(&self) -> Option<String> {
        let silent =
            self.members.iter().filter(|it| it.state == MemberState::Ready && it.keys.is_none());
        let silent = Vec::from_iter(silent.map(|member| member.pod.as_str()));
        match &self.unreachable {
            Some(why) => Some(format!("Live figures are missing: {why}")),
            None if silent.is_empty() => None,
            None => Some(format!(
                "{}: {}",
                paint(BAD, "Listed as Ready, but not answering"),
                silent.join(", ")
            )),
        }
    }
}

impl Member {
    fn of(shard: &ShardStatus, status: &MemberStatus, facts: Option<&Facts>) -> Self {
        let seen = facts.and_then(|facts| {
            Some((facts, facts.members().find(|member| member.name == status.name)?))
        });
        let info = seen.and_then(|(_, member)| member.view()).map(|view| &view.info);
        Self {
            shard: shard.index,
            pod: status.name.clone(),
            role: status.role,
            state: status.state,
            slots: shard.slots.clone().filter(|_| status.role == Some(MemberRole::Primary)),
            keys: info.map(|info| info.keys),
            memory_bytes: info.map(|info| info.used_memory),
            max_memory_bytes: info.map(|info| info.max_memory).filter(|&limit| limit > 0),
            lag_bytes: seen
                .and_then(|(facts, member)| facts.lag(facts.shard(shard.index)?, member)),
            node: status.node.clone(),
            zone: seen.and_then(|(facts, member)| facts.zone_of(member)).map(str::to_owned),
        }
    }

    fn row(&self) -> String {
        let limit =
            self.max_memory_bytes.map(|limit| format!(" of {}", size(limit))).unwrap_or_default();
        let cells = [
            self.shard.to_string(),
            self.pod.clone(),
            or_dash(self.role.map(|role| format!("{role:?}"))),
            paint(
                if self.state == MemberState::Ready { GOOD } else { NOTABLE },
                format!("{:?}", self.state),
            ),
            or_dash(self.slots.as_ref().map(|slots| {
                if slots.len() > 40 { format!("{slots:.37}...") } else { slots.clone() }
            })),
            or_dash(self.keys),
            or_dash(self.memory_bytes.map(|used| size(used) + &limit)),
            or_dash(self.lag_bytes.map(size)),
            or_dash(self.node.as_ref()),
            or_dash(self.zone.as_ref()),
        ];
        cells.join("\t")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn healthy(operator: Presence) -> Overview {
        let ready = json!({"type": "Ready", "status": "True", "reason": "Healthy", "message": "Writes work.", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let members = ["db-0-0", "db-0-1"].map(|name| json!({"name": name, "state": "Ready"}));
        let status = json!({"conditions": [ready], "shards": [{"index": 0, "members": members}]});
        let cluster = from_value(json!({"metadata": {"name": "db"}, "spec": {}, "status": status}));
        Overview::of(&cluster.unwrap(), Err("forbidden".to_owned()), operator)
    }

    fn page(overview: &Overview) -> String {
        anstream::adapter::strip_str(&overview.render(0, Timestamp::UNIX_EPOCH).unwrap())
            .to_string()
    }

    #[test]
    fn with_no_operator_a_healthy_status_does_not_pass_for_ready() {
        let overview = healthy(Presence::Absent("it is gone".to_owned()));
        let (page, json) = (page(&overview), json!(overview));
        assert_eq!(page.lines().nth(1), Some("NO OPERATOR IS UPDATING THIS CLUSTER: it is gone."));
        assert!(page.contains("Last known (Healthy)") && !page.contains("Ready ("), "{page}");
        assert_eq!(json["ready"], false);
        assert_eq!(json["operator"], json!({"state": "Absent", "why": "it is gone"}));
    }

    #[test]
    fn a_user_who_may_not_check_the_operator_is_told_so_and_sees_silent_pods() {
        let mut overview = healthy(Presence::Unknown("leases is forbidden".to_owned()));
        (overview.unreachable, overview.members[0].keys) = (None, Some(1));
        let page = page(&overview);
        assert!(
            overview.ready && page.contains("up to date: leases is forbidden\nReady ("),
            "{page}"
        );
        assert!(page.contains("but not answering: db-0-1\n"), "{page}");
    }
}
