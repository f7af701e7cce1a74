//! Carries steps out. It decides nothing, and checks each step's preconditions where it runs.

mod extra_services;
mod objects;
mod servers;
mod stateful_sets;

use crate::credentials::Material;
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};
use tracing::Instrument;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_client::{copy_functions, delete_libraries};
use valkey_operator_contract::job::CHECKPOINT_PREFIX;
use valkey_operator_contract::{DryRunRequest, user};
use valkey_operator_plan::Planned;
use valkey_operator_reconcile::Step;
use valkey_operator_reconcile::pass::{Pass, StepError};
use valkey_operator_resources::{Blueprint, InvalidSpec, annotation, job, workload};

use crate::admission::admitted_job;
use crate::kubernetes::{CallError, REQUESTS_AT_ONCE, annotation_path, set, test};
use crate::links::Links;
use crate::observe::Cache;

type Outcome = Result<(), CallError>;

pub struct Executor<'a> {
    pub context: &'a Cache,
    pub evictor: &'a kube::Client,
    pub blueprint: &'a Blueprint,
    pub secrets: &'a Material,
    pub links: &'a Links,
    pub node_timeout: Duration,
    /// Where the snapshot's clock counts from.
    pub clock: Instant,
    /// What the namespace admits, once a step has asked.
    pub admitted: OnceCell<Blueprint>,
}

impl Executor<'_> {
    /// Steps after a failure of the same order are not attempted, and have no outcome.
    pub async fn apply<'p>(
        &self,
        pass: &'p Pass,
    ) -> Vec<(&'p Planned<Step>, Result<(), StepError>)> {
        let requests = &Semaphore::new(REQUESTS_AT_ONCE);
        let run = |sequence: Vec<&'p Planned<Step>>| async move {
            let _permit = match sequence.iter().all(|planned| planned.step.can_wait()) {
                true => Some(requests.acquire().await),
                false => None,
            };
            Box::pin(self.in_order(pass, sequence)).await
        };
        join_all(pass.sequences().into_iter().map(run)).await.into_iter().flatten().collect()
    }

    async fn in_order<'p>(
        &self,
        pass: &Pass,
        sequence: Vec<&'p Planned<Step>>,
    ) -> Vec<(&'p Planned<Step>, Result<(), StepError>)> {
        let mut outcomes = Vec::new();
        for planned in sequence {
            let span = tracing::debug_span!("step", stage = planned.stage, step = %planned.step, why = planned.why);
            let outcome = match pass.check_age(&planned.step, self.clock.elapsed()) {
                Ok(()) => {
                    self.spare_blocked_clients(&pass.facts, &planned.step).await;
                    self.take(&planned.step).instrument(span).await.map_err(StepError::from)
                }
                expired => expired,
            };
            let failed = outcome.is_err();
            outcomes.push((planned, outcome));
            if failed {
                break;
            }
        }
        outcomes
    }

    async fn take(&self, step: &Step) -> Outcome {
        let blueprint = self.blueprint;
        match step {
            Step::WriteSecrets(changes) => self.write_secrets(changes).await,
            Step::CreateJob(job) => {
                let build = |blueprint: &Blueprint| job.build(blueprint);
                self.create(&admitted_job(&self.context.client, blueprint, build).await?).await
            }
            Step::DeleteJob { kind, uid } => {
                self.delete::<Job>(&kind.name(blueprint), Some(uid)).await
            }
            Step::DeleteCheckpoints { member } => {
                Ok(delete_libraries(self.server(*member)?, CHECKPOINT_PREFIX).await?)
            }
            Step::StartBackup { name, is_scheduled } => {
                self.create(&objects::asked(job::own_backup(blueprint, name, *is_scheduled))?).await
            }
            Step::Apply(object) => self.apply_object(*object).await,
            Step::Remove(object) => self.remove_object(*object).await,
            Step::CreateStatefulSet { shard, size } => {
                let blueprint = self.blueprint_for_pods().await?;
                self.create(&workload::stateful_set(blueprint, *shard, *size)?).await
            }
            Step::DeleteStatefulSet { shard, uid } => {
                self.delete::<StatefulSet>(&blueprint.shard_name(*shard), Some(uid)).await
            }
            Step::OrphanStatefulSet { shard, uid } => self.orphan_stateful_set(*shard, uid).await,
            Step::AdoptStatefulSet { shard, uid } => {
                self.patch_stateful_set(
                    *shard,
                    uid,
                    [set("/metadata/ownerReferences", [blueprint.owner()])],
                )
                .await
            }
            Step::WriteTemplate { shard, uid, is_canary } => {
                self.write_template(*shard, uid, *is_canary).await
            }
            Step::RestoreTemplate { shard, uid } => self.restore_template(*shard, uid).await,
            Step::SaveShardSettings { shard, uid } => {
                let path = format!("/spec/template{}", annotation_path(annotation::SETTINGS));
                self.patch_stateful_set(
                    *shard,
                    uid,
                    [set(&path, blueprint.desired_revision()?.settings)],
                )
                .await
            }
            Step::Resize { shard, uid, from, to, spare } => {
                self.resize(*shard, uid, *from, *to, *spare).await
            }
            Step::RevokeWriteLease { shard, uid, epoch } => {
                let value = epoch.map(|epoch| epoch.to_string()).unwrap_or_default();
                self.patch_stateful_set(
                    *shard,
                    uid,
                    [set(&annotation_path(annotation::DEPOSED), value)],
                )
                .await
            }
            Step::DeletePod { member, uid } => {
                self.delete::<Pod>(&blueprint.pod_name(*member), Some(uid)).await
            }
            Step::EvictPod { member, uid } => self.evict(&blueprint.pod_name(*member), uid).await,
            Step::MarkForRestart { member, uid } => {
                self.annotate_pod(*member, Some(uid), annotation::RESTART, "requested").await
            }
            Step::SavePodSettings { member, uid } => {
                self.annotate_pod(
                    *member,
                    Some(uid),
                    annotation::SETTINGS,
                    &blueprint.desired_revision()?.settings.0,
                )
                .await
            }
            Step::RefreshMounts { member, revision } => {
                self.annotate_pod(*member, None, annotation::CONFIG_REVISION, revision).await
            }
            Step::DeletePvc { member, uid } => {
                self.delete::<PersistentVolumeClaim>(&blueprint.pvc_name(*member), Some(uid)).await
            }
            Step::GrowPvc { member, uid, bytes } => {
                let spec =
                    json!({"resources": {"requests": {"storage": self.spelling_of(*bytes)}}});
                self.merge_claim(*member, json!({"metadata": {"uid": uid}, "spec": spec})).await
            }
            Step::RetirePvc { member, uid, retired } => {
                let annotations = json!({annotation::RETIRED: retired.then_some("true")});
                self.merge_claim(
                    *member,
                    json!({"metadata": {"uid": uid, "annotations": annotations}}),
                )
                .await
            }
            Step::OwnPvc { member, uid, owned } => {
                let owner = if *owned {
                    json!(blueprint.owner())
                } else {
                    json!({"uid": blueprint.uid, "$patch": "delete"})
                };
                self.merge_claim(
                    *member,
                    json!({"metadata": {"uid": uid, "ownerReferences": [owner]}}),
                )
                .await
            }
            Step::Operate { member, expected, operation } => {
                self.operate(*member, expected, operation).await
            }
            Step::RecordPrimary { version, record } => self.record(version, record).await,
            Step::MarkPvc { member, uid, record } => {
                let annotations = json!({annotation::PRIMARY_RECORD: json!(record).to_string()});
                self.merge_claim(
                    *member,
                    json!({"metadata": {"uid": uid, "annotations": annotations}}),
                )
                .await
            }
            Step::ChangeRole { member, expected, change } => {
                Ok(self.unchanged(*member, expected).await?.change_role(change).await?)
            }
            Step::Route { member, uid, routing } => self.route(*member, uid, *routing).await,
            Step::Disconnect { member } => {
                Ok(self.server(*member)?.disconnect_users(user::is_internal).await?)
            }
            Step::MoveKeys { from, to, slots } => self.move_keys(from, to, slots).await,
            Step::CopyFunctions { from, to } => {
                Ok(copy_functions(self.server(*from)?, self.server(*to)?).await?)
            }
            Step::Configure { member, apply } => {
                let dry_run_request = DryRunRequest {
                    settings: blueprint.desired_revision()?.settings,
                    apply: *apply,
                };
                Ok(self.agent(*member)?.request_dry_run(&dry_run_request).await?)
            }
            Step::CommandAgent { member, command } => {
                match self.agent(*member)?.send(*command).await? {
                    true => Ok(()),
                    false => Err(CallError::Outdated("the agent has moved on".to_owned())),
                }
            }
            Step::CloseRequest { request, value, .. } => {
                let path = annotation_path(request.annotation());
                let operations = [test(&path, value), json!({"op": "remove", "path": path})];
                self.patch::<ValkeyCluster>(&blueprint.name, &blueprint.uid, operations).await
            }
        }
    }
}

impl From<CallError> for StepError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Outdated(why) => Self::Outdated(why),
            CallError::Failed(why) => Self::Failed(why),
        }
    }
}

impl From<valkey_operator_client::Error> for CallError {
    fn from(error: valkey_operator_client::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<InvalidSpec> for CallError {
    fn from(error: InvalidSpec) -> Self {
        Self::Failed(error.to_string())
    }
}
