//! What `status` shows. As JSON it is an interface, so fields are only ever added.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde::Serialize;
use valkey_operator::reconcile::Facts;
use valkey_operator_api::{
    MemberRole, MemberState, MemberStatus, Mode, ShardStatus, Survives, ValkeyCluster, condition,
};

use crate::session::is_ready;
use crate::style::{BAD, GOOD, NOTABLE, bar, paint, size, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    name: String,
    namespace: String,
    mode: Mode,
    pub ready: bool,
    version: Option<String>,
    survives: Option<Survives>,
    conditions: Vec<Condition>,
    pub slots_to_move: Option<u16>,
    pods_to_replace: Option<u16>,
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
    pub fn of(cluster: &ValkeyCluster, facts: Result<Facts, String>) -> Self {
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
            ready: is_ready(cluster),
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
    pub fn render(&self, most_slots: u16) -> Result<String> {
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
        for found in self
            .conditions
            .iter()
            .filter(|found| [condition::READY, condition::WARNING].contains(&found.type_.as_str()))
        {
            let (colour, word) = match found.type_ == condition::WARNING {
                true => (NOTABLE, "Warning"),
                false if self.ready => (GOOD, "Ready"),
                false => (BAD, "Not ready"),
            };
            lines.push(format!("{} ({}): {}", paint(colour, word), found.reason, found.message));
        }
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
        lines.extend(
            self.unreachable.as_ref().map(|why| format!("Live figures are missing: {why}")),
        );
        let heading = "SHARD\tPOD\tROLE\tSTATE\tSLOTS\tKEYS\tMEMORY\tLAG\tNODE\tZONE".to_owned();
        Ok(format!(
            "{}\n\n{}",
            lines.join("\n"),
            table([heading].into_iter().chain(self.members.iter().map(Member::row)))?
        ))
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

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
