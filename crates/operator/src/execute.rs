//! Carries steps out. It decides nothing, and checks each step's preconditions where it runs.

mod objects;
mod servers;
mod workloads;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;
use tracing::Instrument;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_client::copy_functions;
use valkey_operator_contract::{Proposal, user};
use valkey_operator_plan::Planned;
use valkey_operator_reconcile::Step;
use valkey_operator_resources::{Blueprint, InvalidSpec, annotation, job, workload};

use crate::kubernetes::{ApiError, annotation_path, set, test};
use crate::links::Links;
use crate::observe::{Cache, Due};

#[derive(Debug)]
pub enum StepError {
    /// A precondition no longer holds. That is no fault: the next pass plans anew.
    Outdated(String),
    Failed(String),
}

type Outcome = Result<(), StepError>;

pub struct Executor<'a> {
    pub context: &'a Cache,
    pub evictor: &'a kube::Client,
    pub blueprint: &'a Blueprint,
    pub secrets: &'a Due,
    pub links: &'a Links,
    pub node_timeout: Duration,
}

impl Executor<'_> {
    /// Steps after a failure of the same order are not attempted, and have no outcome.
    pub async fn apply<'p>(
        &self,
        steps: &[&'p Planned<Step>],
    ) -> Vec<(&'p Planned<Step>, Outcome)> {
        let mut sequences = BTreeMap::<_, Vec<_>>::new();
        for &planned in steps {
            sequences.entry(planned.step.order()).or_default().push(planned);
        }
        join_all(sequences.into_values().map(|sequence| self.in_turn(sequence)))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    async fn in_turn<'p>(
        &self,
        sequence: Vec<&'p Planned<Step>>,
    ) -> Vec<(&'p Planned<Step>, Outcome)> {
        let mut outcomes = Vec::new();
        for planned in sequence {
            let span = tracing::debug_span!("step", stage = planned.stage, step = %planned.step, why = planned.why);
            let outcome = self.take(&planned.step).instrument(span).await;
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
            Step::WriteSecrets => self.write_secrets().await,
            Step::CreateRestoreJob(location) => {
                self.create(&job::restore(blueprint, location)?).await
            }
            Step::DeleteRestoreJob { uid } => {
                self.delete::<Job>(&job::restore_name(blueprint), Some(uid)).await
            }
            Step::StartBackup { name } => {
                self.create(&objects::asked(job::scheduled_backup(blueprint, name))?).await
            }
            Step::Apply(object) => self.apply_object(*object).await,
            Step::Remove(object) => self.remove_object(*object).await,
            Step::CreateWorkload { shard, size } => {
                let blueprint = self.blueprint_for_pods().await?;
                self.create(&workload::stateful_set(&blueprint, *shard, *size)?).await
            }
            Step::DeleteWorkload { shard, uid } => {
                self.delete::<StatefulSet>(&blueprint.shard_name(*shard), Some(uid)).await
            }
            Step::ReleaseWorkload { shard, uid } => self.release_workload(*shard, uid).await,
            Step::AdoptWorkload { shard, uid } => {
                self.patch_workload(
                    *shard,
                    uid,
                    [set("/metadata/ownerReferences", [blueprint.owner()])],
                )
                .await
            }
            Step::WriteTemplate { shard, uid, on_trial } => {
                self.write_template(*shard, uid, *on_trial).await
            }
            Step::RestoreTemplate { shard, uid } => self.restore_template(*shard, uid).await,
            Step::SaveShardSettings { shard, uid } => {
                let path = format!("/spec/template{}", annotation_path(annotation::SETTINGS));
                self.patch_workload(*shard, uid, [set(&path, blueprint.edition()?.settings)]).await
            }
            Step::Resize { shard, uid, from, to, spare } => {
                self.resize(*shard, uid, *from, *to, *spare).await
            }
            Step::Depose { shard, uid, epoch } => {
                let value = epoch.map(|epoch| epoch.to_string()).unwrap_or_default();
                self.patch_workload(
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
            Step::Condemn { member, uid } => {
                self.annotate_pod(*member, Some(uid), annotation::RESTART, "requested").await
            }
            Step::SavePodSettings { member, uid } => {
                self.annotate_pod(
                    *member,
                    Some(uid),
                    annotation::SETTINGS,
                    &blueprint.edition()?.settings.0,
                )
                .await
            }
            Step::Nudge { member, revision } => {
                self.annotate_pod(*member, None, annotation::CONFIG_REVISION, revision).await
            }
            Step::DeleteClaim { member, uid } => {
                self.delete::<PersistentVolumeClaim>(&blueprint.claim_name(*member), Some(uid))
                    .await
            }
            Step::GrowClaim { member, uid, bytes } => {
                let spec =
                    json!({"resources": {"requests": {"storage": self.spelling_of(*bytes)}}});
                self.merge_claim(*member, json!({"metadata": {"uid": uid}, "spec": spec})).await
            }
            Step::RetireClaim { member, uid, retired } => {
                let annotations = json!({annotation::RETIRED: retired.then_some("true")});
                self.merge_claim(
                    *member,
                    json!({"metadata": {"uid": uid, "annotations": annotations}}),
                )
                .await
            }
            Step::OwnClaim { member, uid, owned } => {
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
            Step::Record { version, lead } => self.record(version, lead).await,
            Step::MarkClaim { member, uid, lead } => {
                let annotations = json!({annotation::LEAD: json!(lead).to_string()});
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
                let proposal = Proposal { settings: blueprint.edition()?.settings, apply: *apply };
                Ok(self.agent(*member)?.propose(&proposal).await?)
            }
            Step::Tell { member, command } => match self.agent(*member)?.tell(*command).await? {
                true => Ok(()),
                false => Err(StepError::Outdated("the agent has moved on".to_owned())),
            },
            Step::CloseRequest { request, value, .. } => {
                let path = annotation_path(request.annotation());
                let operations = [test(&path, value), json!({"op": "remove", "path": path})];
                self.patch::<ValkeyCluster>(&blueprint.name, &blueprint.uid, operations).await
            }
        }
    }
}

impl From<ApiError> for StepError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Outdated(why) => Self::Outdated(why),
            ApiError::Failed(why) => Self::Failed(why),
        }
    }
}

impl From<valkey_operator_client::Error> for StepError {
    fn from(error: valkey_operator_client::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<InvalidSpec> for StepError {
    fn from(error: InvalidSpec) -> Self {
        Self::Failed(error.to_string())
    }
}
