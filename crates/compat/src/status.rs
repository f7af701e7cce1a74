//! Our status, in the shape that each kind's users read.

use serde_json::{Value, json};
use valkey_operator_api::{
    MemberRole, MemberState, ShardStatus, ValkeyCluster, ValkeyClusterStatus, condition, reason,
};

use crate::{Kind, Note};

const LONGEST_MESSAGE: usize = 4000;

/// What has come of a translation.
pub struct Outcome<'a> {
    pub notes: &'a [Note],
    /// Why it could not be applied, if its notes allow that.
    pub name_conflict: Option<String>,
    pub cluster: Option<&'a ValkeyCluster>,
}

struct Summary {
    status: ValkeyClusterStatus,
    wanted_shards: u16,
    members_per_shard: usize,
    is_ready: bool,
    is_stalled: bool,
    reason: String,
    message: String,
}

/// Its type, whether it holds, its reason and its message.
type Condition = (&'static str, bool, String, String);

impl Kind {
    /// `now` is an RFC 3339 time, for the conditions that change.
    pub fn status(self, resource: &Value, outcome: &Outcome<'_>, now: &str) -> Value {
        let summary = Summary::of(outcome);
        let (mut status, mut conditions) = match self {
            Self::Hyperspike => (
                json!({"ready": summary.is_ready}),
                vec![summary.condition(condition::READY, summary.is_ready)],
            ),
            Self::ValkeyIo => summary.for_valkey_io(),
            Self::Amadeus => summary.for_amadeus(&resource["metadata"]),
        };
        conditions.extend(summary.is_stalled.then(|| summary.condition(condition::STALLED, true)));
        let ignored = sentences(outcome.notes, false)
            .map(|text| ("ConfigurationWarning", true, reason::FIELDS_IGNORED.to_owned(), text));
        let warning = summary
            .find(condition::WARNING)
            .map(|found| (condition::WARNING, true, found.reason.clone(), found.message.clone()));
        let generation = &resource["metadata"]["generation"];
        let stamp = |(kind, holds, reason, message): Condition| {
            let state = if holds { "True" } else { "False" };
            let old = resource["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|old| old["type"] == kind && old["status"] == state);
            let time = old.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(now);
            json!({"type": kind, "status": state, "reason": reason, "message": message, "lastTransitionTime": time, "observedGeneration": generation})
        };
        status["conditions"] =
            conditions.into_iter().chain(ignored).chain(warning).map(stamp).collect();
        status["observedGeneration"] = generation.clone();
        status
    }
}

fn sentences(notes: &[Note], blocks: bool) -> Option<String> {
    let notes: Vec<_> =
        notes.iter().filter(|note| note.blocks == blocks).map(Note::to_string).collect();
    (!notes.is_empty()).then(|| format!("{:.LONGEST_MESSAGE$}", notes.join("\n")))
}

impl Summary {
    fn of(outcome: &Outcome<'_>) -> Self {
        let cluster = outcome.cluster;
        let status = cluster.and_then(|cluster| cluster.status.clone()).unwrap_or_default();
        let is_current = cluster
            .is_some_and(|cluster| cluster.metadata.generation == status.observed_generation);
        let current =
            |kind| status.conditions.iter().find(|found| found.type_ == kind && is_current);
        let (is_ready, is_stalled, reason, message) = match (
            sentences(outcome.notes, true).or(outcome.name_conflict.clone()),
            current(condition::READY),
        ) {
            (Some(why), _) => (false, true, reason::UNTRANSLATABLE.to_owned(), why),
            (None, Some(ready)) => (
                ready.status == "True",
                current(condition::STALLED).is_some(),
                ready.reason.clone(),
                ready.message.clone(),
            ),
            (None, None) => (
                false,
                false,
                reason::WAITING_FOR_OPERATOR.to_owned(),
                "The operator has yet to report on the ValkeyCluster of this name.".to_owned(),
            ),
        };
        let (wanted_shards, members_per_shard) = cluster.map_or((0, 0), |cluster| {
            (cluster.spec.shards, usize::from(cluster.spec.replicas) + 1)
        });
        Self { status, wanted_shards, members_per_shard, is_ready, is_stalled, reason, message }
    }

    fn find(
        &self,
        kind: &str,
    ) -> Option<&k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition> {
        self.status.conditions.iter().find(|found| found.type_ == kind && found.status == "True")
    }

    fn condition(&self, kind: &'static str, holds: bool) -> Condition {
        (kind, holds, self.reason.clone(), self.message.clone())
    }

    fn for_valkey_io(&self) -> (Value, Vec<Condition>) {
        let shards = self.status.shard_count.unwrap_or_default();
        let whole = self
            .status
            .shards
            .iter()
            .filter(|shard| copies(shard) >= self.members_per_shard)
            .count();
        let (state, reason) = match shards {
            _ if self.is_ready => ("Ready", "ClusterHealthy"),
            0 if self.is_stalled => ("Failed", self.reason.as_str()),
            _ if self.is_stalled => ("Degraded", self.reason.as_str()),
            _ => ("Reconciling", "Reconciling"),
        };
        let work = match self.reason.as_str() {
            _ if self.is_ready => "ReconcileComplete",
            reason::RESHARDING => "RebalancingSlots",
            reason::ROLLING => "UpdatingNodes",
            _ => "Reconciling",
        };
        let formation = match whole {
            _ if shards < self.wanted_shards.max(1) => "MissingShards",
            whole if whole < shards.into() => "MissingReplicas",
            _ => "TopologyComplete",
        };
        let with =
            |kind, holds, reason: &str| (kind, holds, reason.to_owned(), self.message.clone());
        let mut conditions = vec![
            with(condition::READY, self.is_ready, reason),
            with("Progressing", state == "Reconciling", work),
            with("ClusterFormed", formation == "TopologyComplete", formation),
            with(
                "SlotsAssigned",
                shards > 0,
                if shards > 0 { "AllSlotsAssigned" } else { "SlotsUnassigned" },
            ),
        ];
        conditions.extend((state == "Degraded").then(|| self.condition("Degraded", true)));
        (
            json!({"state": state, "reason": reason, "message": self.message, "shards": shards, "readyShards": whole}),
            conditions,
        )
    }

    fn for_amadeus(&self, metadata: &Value) -> (Value, Vec<Condition>) {
        let shards = &self.status.shards;
        let nodes: Vec<_> = shards.iter().flat_map(amadeus_nodes).collect();
        let in_sync: usize = shards.iter().map(copies).sum();
        let factors = || shards.iter().map(|shard| copies(shard).saturating_sub(1));
        let is_moving = self.status.slots_to_move.is_some();
        let is_rolling = self.status.pods_to_replace.is_some();
        let is_scaling = !self.is_ready
            && !self.is_stalled
            && (nodes.len() != usize::from(self.wanted_shards) * self.members_per_shard
                || in_sync == 0);
        let states = [
            ("OK", self.is_ready),
            ("Rebalancing", is_moving),
            ("RollingUpdate", is_rolling),
            ("Scaling", is_scaling),
        ];
        let is_spread = self.status.survives > Some(valkey_operator_api::Survives::Pod);
        let cluster = json!({
            "status": states.iter().find(|(_, holds)| *holds).map_or("KO", |(state, _)| state),
            "numberOfMaster": self.status.shard_count.unwrap_or_default(),
            "minReplicationFactor": factors().min().unwrap_or_default(),
            "maxReplicationFactor": factors().max().unwrap_or_default(),
            "nodesPlacementInfo": if is_spread { "Optimal" } else { "BestEffort" },
            "nbPods": nodes.len(),
            "nbPodsReady": in_sync,
            "nbRedisNodesRunning": nodes.iter().filter(|node| node["role"] != "None").count(),
            "nodes": nodes,
        });
        let conditions = [(condition::READY, self.is_ready), ("ClusterOK", self.is_ready)]
            .into_iter()
            .chain(states.into_iter().skip(1));
        let status = json!({"status": if self.is_ready { "True" } else { "False" }, "startTime": metadata["creationTimestamp"], "reason": self.reason, "message": self.message, "Cluster": cluster});
        (status, conditions.map(|(kind, holds)| self.condition(kind, holds)).collect())
    }
}

fn copies(shard: &ShardStatus) -> usize {
    shard.members.iter().filter(|member| member.state == MemberState::Ready).count()
}

fn amadeus_nodes(shard: &ShardStatus) -> impl Iterator<Item = Value> {
    let primary = shard
        .members
        .iter()
        .find(|member| member.role == Some(MemberRole::Primary))
        .and_then(|member| member.node_id.as_deref());
    shard.members.iter().map(move |member| {
        let mut node = json!({"id": member.node_id.as_deref().unwrap_or_default(), "podName": member.name, "port": "6379", "role": "None"});
        match member.role {
            Some(MemberRole::Primary) => (node["role"], node["slots"]) = ("Master".into(), shard.slots.iter().flat_map(|slots| slots.split(' ')).collect()),
            Some(MemberRole::Replica) => (node["role"], node["masterRef"]) = ("Slave".into(), primary.unwrap_or_default().into()),
            None => {}
        }
        node
    })
}
