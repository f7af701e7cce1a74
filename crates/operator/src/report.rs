//! Writes status and events, and only when there is something new.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use kube::api::PatchParams;
use kube::runtime::events::{Event, EventType};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use valkey_operator_api::{
    KillStatus, PromotionCause, Request, ValkeyCluster, ValkeyClusterStatus, condition, reason,
};
use valkey_operator_contract::Command;
use valkey_operator_plan::{Finding, Planned};
use valkey_operator_reconcile::{
    Order, Step, describe_kill, describe_promotion, status_of_failure,
};
use valkey_operator_resources::MANAGER;
use valkey_topology::{Operation, RoleChange};

use crate::kubernetes::{CallError, Guarded, call, patch_of, set};
use crate::pass::Context;

/// Mere progress is written at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// By now the watch has brought our last write back, so a status that differs was changed by someone else.
const ECHO: Duration = Duration::from_secs(5);

/// The resource that reports are about.
pub struct EventRecorder<'a> {
    context: &'a Context,
    resource: &'a Guarded,
}

#[derive(Default)]
pub struct Reporter {
    /// The newest status, written or not. The cached resource may have an older one.
    latest: Option<ValkeyClusterStatus>,
    written: Option<(ValkeyClusterStatus, Instant)>,
    /// The conditions last written for a pass that failed.
    failure: Option<ValkeyClusterStatus>,
}

impl Reporter {
    pub fn previous(&self, cluster: &ValkeyCluster) -> ValkeyClusterStatus {
        self.latest.as_ref().or(cluster.status.as_ref()).cloned().unwrap_or_default()
    }

    pub fn is_formed(&self, cluster: &ValkeyCluster) -> bool {
        self.latest.as_ref().or(cluster.status.as_ref()).is_some_and(|it| it.shard_count > Some(0))
    }

    /// How soon a write that was put off is due.
    pub fn owed(&self) -> Option<Duration> {
        (self.latest.as_ref() != self.written.as_ref().map(|(status, _)| status))
            .then_some(PROGRESS_INTERVAL)
    }

    pub async fn status(
        &mut self,
        events: &EventRecorder<'_>,
        cluster: &ValkeyCluster,
        status: ValkeyClusterStatus,
    ) {
        events.announce(&self.previous(cluster), &status);
        self.latest = Some(status.clone());
        let is_due = match &self.written {
            _ if self.failure.is_some() => true,
            Some((written, at)) if *written != status => {
                headline(written) != headline(&status) || at.elapsed() >= PROGRESS_INTERVAL
            }
            Some((_, at)) if at.elapsed() < ECHO => false,
            _ if cluster.status.as_ref() == Some(&status) => {
                self.written.get_or_insert_with(|| (status.clone(), Instant::now()));
                false
            }
            _ => true,
        };
        if is_due && events.write([("/status", json!(status))]).await {
            (self.written, self.failure) = (Some((status, Instant::now())), None);
        }
    }

    /// Leaves the rest of the status as it is, because it may not be readable and later passes need it.
    pub async fn failure(&mut self, events: &EventRecorder<'_>, finding: &Finding) {
        let previous = self.failure.clone().unwrap_or_default();
        let generation = events.resource.meta().generation.unwrap_or_default();
        let status =
            status_of_failure(&previous, generation, Timestamp::now().as_second(), finding);
        if status != previous {
            events.event(EventType::Warning, finding.reason, finding.to_string());
            if events
                .write([
                    ("/status/conditions", json!(status.conditions)),
                    ("/status/observedGeneration", json!(generation)),
                ])
                .await
            {
                self.failure = Some(status);
            }
        }
    }
}

/// What people and programs wait for, and what a later decision may depend on.
fn headline(status: &ValkeyClusterStatus) -> impl PartialEq + '_ {
    let conditions: Vec<_> =
        status.conditions.iter().map(|condition| (&condition.type_, &condition.status)).collect();
    let tenures: Vec<_> = status.shards.iter().map(|shard| &shard.tenure).collect();
    let comparison = status.follow.as_ref().and_then(|follow| follow.comparison.as_ref());
    let outcomes = (comparison.map(|it| (&it.request, it.passed)), &status.drill, &status.restore);
    let amounts =
        (status.slots_to_move.is_some(), status.outdated_agents.is_some(), &status.autoscaling);
    (status.observed_generation, conditions, tenures, amounts, outcomes)
}

impl<'a> EventRecorder<'a> {
    pub fn new(context: &'a Context, resource: &'a Guarded) -> Self {
        Self { context, resource }
    }

    pub fn step_taken(&self, Planned { stage, step, why, .. }: &Planned<Step>) {
        let (kind, reason) = match step {
            Step::CloseRequest { request, value, refusal: Some(why), .. } => {
                return self.event(
                    EventType::Warning,
                    "RequestRefused",
                    format!("{}={value:.80} is refused: {why}.", request.annotation()),
                );
            }
            Step::CloseRequest { request: Request::AcceptLoss, value, .. } => {
                let note = format!(
                    "Shard {value:.80} has a primary, so accept-loss is withdrawn. Any loss is in status.promotions."
                );
                return self.event(EventType::Normal, "RequestDone", note);
            }
            Step::CloseRequest {
                request: request @ (Request::Restart | Request::Rotate),
                value,
                ..
            } => {
                return self.event(
                    EventType::Normal,
                    "RequestDone",
                    format!("{}={value:.80} has begun.", request.annotation()),
                );
            }
            Step::CloseRequest { request, value, .. } => {
                return self.event(
                    EventType::Normal,
                    "RequestDone",
                    format!("{}={value:.80} is done.", request.annotation()),
                );
            }
            Step::Operate { operation: Operation::Failover(_), .. }
            | Step::CommandAgent { command: Command::SwitchOver { .. }, .. }
            | Step::ChangeRole {
                change: RoleChange::Promote | RoleChange::Switchover(_), ..
            } => (EventType::Normal, "Promoting"),
            Step::CommandAgent {
                command: Command::AllowStart { .. } | Command::Resync { .. },
                ..
            } => (EventType::Warning, "Released"),
            Step::DeletePod { .. }
            | Step::EvictPod { .. }
            | Step::DeletePvc { .. }
            | Step::DeleteStatefulSet { .. } => (EventType::Normal, "Deleting"),
            Step::Resize { .. }
            | Step::WriteTemplate { .. }
            | Step::GrowPvc { .. }
            | Step::OrphanStatefulSet { .. } => (EventType::Normal, "Updating"),
            Step::Operate { operation: Operation::Meet { .. }, .. }
            | Step::MoveKeys { .. }
            | Step::Disconnect { .. }
            | Step::Configure { .. }
            | Step::CommandAgent {
                command: Command::RenewWriteLease { .. } | Command::MakeRoom { .. },
                ..
            } => {
                return tracing::debug!(stage, %step, why, "done");
            }
            _ => return tracing::info!(stage, %step, why, "done"),
        };
        let text = match step.order() {
            Order::Member(member) | Order::Settings(member) | Order::Pvc(member) => step
                .to_string()
                .replace(&member.to_string(), &member.pod_name(&self.resource.name_any())),
            _ => step.to_string(),
        };
        self.event(kind, reason, format!("The operator decided to {text}, because {why}."));
    }

    fn announce(&self, old: &ValkeyClusterStatus, new: &ValkeyClusterStatus) {
        if old.conditions.iter().all(|condition| condition.reason == reason::WAITING_FOR_OPERATOR) {
            self.event(
                EventType::Normal,
                "Accepted",
                "The operator has started to manage this cluster.".to_owned(),
            );
        }
        let is_new = |new: &&Condition| {
            !old.conditions.iter().any(|old| {
                (&old.type_, &old.status, &old.reason) == (&new.type_, &new.status, &new.reason)
            })
        };
        for condition in
            new.conditions.iter().filter(|condition| condition.status == "True").filter(is_new)
        {
            match condition.type_.as_str() {
                condition::READY => {
                    self.event(EventType::Normal, condition::READY, condition.message.clone())
                }
                condition::STALLED | condition::WARNING => {
                    self.event(EventType::Warning, &condition.reason, condition.message.clone())
                }
                _ => {}
            }
        }
        // A condition's event names only its first reason, and a kill must have one whatever else is wrong.
        for (pod, kill) in kills(new).filter(|kill| !kills(old).any(|known| known == *kill)) {
            let finding = describe_kill(pod, kill);
            self.event(EventType::Warning, finding.reason, finding.to_string());
        }
        for promotion in new.promotions_since(old) {
            let kind =
                if promotion.writes_may_be_lost { EventType::Warning } else { EventType::Normal };
            let reason = if promotion.cause == PromotionCause::DataLost {
                reason::DATA_LOST
            } else {
                "Promoted"
            };
            self.event(kind, reason, describe_promotion(promotion));
        }
    }

    fn event(&self, kind: EventType, reason: &str, note: String) {
        match kind {
            EventType::Normal => tracing::info!(reason, "{note}"),
            EventType::Warning => tracing::warn!(reason, "{note}"),
        }
        let clip = |bytes| note[..note.floor_char_boundary(bytes)].to_owned();
        // Events with one reason and action are merged, whatever their notes say.
        let event = Event {
            type_: kind,
            reason: reason.to_owned(),
            action: clip(128),
            note: Some(clip(1000)),
            secondary: None,
        };
        self.context.publisher.publish(event, self.reference());
    }

    fn reference(&self) -> ObjectReference {
        ObjectReference { resource_version: None, ..self.resource.object_ref(&()) }
    }

    /// With no resource version, so that it cannot conflict with someone's edit of the spec.
    async fn write<const N: usize>(&self, fields: [(&str, Value); N]) -> bool {
        let resource = self.resource;
        let api = Api::<Guarded>::namespaced(
            self.context.cache.client.clone(),
            &resource.namespace().unwrap_or_default(),
        );
        let operations = fields.map(|(path, value)| set(path, value));
        let outcome = match patch_of(&resource.uid().unwrap_or_default(), operations) {
            Ok(patch) => {
                call(api.patch_status(&resource.name_any(), &PatchParams::apply(MANAGER), &patch))
                    .await
            }
            Err(error) => Err(error),
        };
        if let Err(CallError::Failed(error)) = &outcome {
            tracing::warn!("cannot write status: {error}");
        }
        outcome.is_ok()
    }
}

/// The last kill of each pod that has had one.
fn kills(status: &ValkeyClusterStatus) -> impl Iterator<Item = (&str, &KillStatus)> {
    let members = status.shards.iter().flat_map(|shard| &shard.members);
    members.filter_map(|member| Some((member.name.as_str(), member.last_kill.as_ref()?)))
}
