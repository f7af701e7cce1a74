//! Carries steps out. It decides nothing, and checks each step's preconditions where it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::timeout;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_plan::Planned;
use valkey_operator_reconcile::snapshot::ObjectId;
use valkey_operator_reconcile::{Expected, Step};
use valkey_operator_resources::{Blueprint, InvalidSpec, MANAGER, annotation, network, workload};
use valkey_topology::Operation;

use crate::kubernetes::{ApiError, Namespaced, annotation_path, call, patch_of};
use crate::links::Links;
use crate::pass::Context;

#[derive(Debug)]
pub enum StepError {
    /// A precondition no longer holds. That is no fault: the next pass plans anew.
    Outdated(String),
    Failed(String),
}

const EVICTION_PATIENCE: Duration = Duration::from_secs(1);

type Outcome = Result<(), StepError>;

pub struct Executor<'a> {
    pub context: &'a Context,
    pub blueprint: &'a Blueprint,
    /// What [`Step::WriteSecrets`] writes, in order.
    pub secrets: &'a [Secret],
    pub links: &'a Links,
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
            let outcome = self.take(&planned.step).await;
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
        let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
        match step {
            Step::WriteSecrets => self.write_secrets().await,
            Step::Apply(ObjectId::ClientService) => {
                self.server_side(&network::client_service(blueprint)).await
            }
            Step::Apply(ObjectId::HeadlessService) => {
                self.server_side(&network::headless_service(blueprint)).await
            }
            Step::Apply(ObjectId::Budget(shard)) => {
                match workload::disruption_budget(blueprint, *shard) {
                    Some(budget) => self.server_side(&budget).await,
                    None => Err(StepError::Failed("the spec asks for none".to_owned())),
                }
            }
            Step::Remove(ObjectId::ClientService) => {
                self.delete::<Service>(&blueprint.name, None).await
            }
            Step::Remove(ObjectId::HeadlessService) => {
                self.delete::<Service>(&blueprint.headless_service_name(), None).await
            }
            Step::Remove(ObjectId::Budget(shard)) => {
                self.delete::<PodDisruptionBudget>(&blueprint.shard_name(*shard), None).await
            }
            Step::CreateWorkload { shard } => {
                self.create(&workload::stateful_set(blueprint, *shard)?).await
            }
            Step::DeleteWorkload { shard, uid } => {
                self.delete::<StatefulSet>(&blueprint.shard_name(*shard), Some(uid)).await
            }
            Step::AdoptWorkload { shard, uid } => {
                self.patch_workload(
                    *shard,
                    uid,
                    [set("/metadata/ownerReferences", json!([blueprint.owner()]))],
                )
                .await
            }
            Step::WriteTemplate { shard, uid } => {
                let template =
                    workload::stateful_set(blueprint, *shard)?.spec.map(|spec| spec.template);
                self.patch_workload(*shard, uid, [set("/spec/template", json!(template))]).await
            }
            Step::Resize { shard, uid, from, to } => {
                self.patch_workload(
                    *shard,
                    uid,
                    [test("/spec/replicas", json!(from)), set("/spec/replicas", json!(to))],
                )
                .await
            }
            Step::Depose { shard, uid, epoch } => {
                let value = epoch.map(|epoch| epoch.to_string()).unwrap_or_default();
                self.patch_workload(
                    *shard,
                    uid,
                    [set(&annotation_path(annotation::DEPOSED), json!(value))],
                )
                .await
            }
            Step::DeletePod { member, uid } => {
                self.delete::<Pod>(&blueprint.pod_name(*member), Some(uid)).await
            }
            Step::EvictPod { member, uid } => self.evict(&blueprint.pod_name(*member), uid).await,
            Step::DeleteClaim { member, uid } => {
                self.delete::<PersistentVolumeClaim>(&blueprint.claim_name(*member), Some(uid))
                    .await
            }
            Step::Nudge { member, revision } => {
                let patch = Patch::Merge(
                    json!({"metadata": {"annotations": {annotation::CONFIG_REVISION: revision}}}),
                );
                call(self.api::<Pod>().patch_metadata(
                    &blueprint.pod_name(*member),
                    &params(),
                    &patch,
                ))
                .await?;
                Ok(())
            }
            Step::Operate { member, expected, operation } => {
                self.operate(*member, expected, operation).await
            }
            Step::Tell { member, command } => {
                match self.links.agent(*member).ok_or_else(disconnected)?.tell(*command).await? {
                    true => Ok(()),
                    false => Err(StepError::Outdated("the agent has moved on".to_owned())),
                }
            }
            Step::CloseRequest { request, value, .. } => {
                let path = annotation_path(request.annotation());
                let operations = [test(&path, json!(value)), json!({"op": "remove", "path": path})];
                self.patch::<ValkeyCluster>(&blueprint.name, &blueprint.uid, operations).await
            }
        }
    }

    async fn operate(
        &self,
        member: valkey_operator_contract::MemberId,
        expected: &Expected,
        operation: &Operation,
    ) -> Outcome {
        let node = self.links.server(member).ok_or_else(disconnected)?;
        // The connection is the one that was observed, and a meeting is right in any role.
        if !matches!(operation, Operation::Meet { .. })
            && Expected::of(&node.observe().await?) != *expected
        {
            return Err(StepError::Outdated("the node has changed its role".to_owned()));
        }
        match node.run(operation).await {
            // Gossip was there first.
            Err(valkey_operator_client::Error::Server(why)) if why.contains("Unknown node") => {
                Err(StepError::Outdated(why))
            }
            outcome => Ok(outcome?),
        }
    }

    /// Each carries the resource version that it was derived from, so no password is ever replaced unseen.
    async fn write_secrets(&self) -> Outcome {
        for secret in self.secrets {
            match secret.metadata.resource_version {
                Some(_) => self.server_side(secret).await?,
                None => self.create(secret).await?,
            }
        }
        Ok(())
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.blueprint.namespace)
    }

    async fn create<K: Namespaced>(&self, object: &K) -> Outcome {
        call(self.api().create(
            &PostParams { dry_run: false, field_manager: Some(MANAGER.to_owned()) },
            object,
        ))
        .await?;
        Ok(())
    }

    async fn server_side<K: Namespaced>(&self, object: &K) -> Outcome {
        call(self.api::<K>().patch_metadata(
            &object.name_any(),
            &params().force(),
            &Patch::Apply(object),
        ))
        .await?;
        Ok(())
    }

    /// A StatefulSet is patched a field at a time: applying it whole would write its template too.
    async fn patch_workload<const N: usize>(
        &self,
        shard: u16,
        uid: &str,
        operations: [Value; N],
    ) -> Outcome {
        self.patch::<StatefulSet>(&self.blueprint.shard_name(shard), uid, operations.to_vec()).await
    }

    async fn patch<K: Namespaced>(
        &self,
        name: &str,
        uid: &str,
        operations: impl IntoIterator<Item = Value>,
    ) -> Outcome {
        call(self.api::<K>().patch_metadata(name, &params(), &patch_of(uid, operations)?)).await?;
        Ok(())
    }

    async fn evict(&self, name: &str, uid: &str) -> Outcome {
        let metadata = json!({"name": name});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": {"preconditions": {"uid": uid}}});
        let (pods, params) = (self.api::<Pod>(), PostParams::default());
        // The client takes a refusal by the budget for throttling, and would wait and ask again.
        let outcome = timeout(
            EVICTION_PATIENCE,
            call(pods.create_subresource::<_, Value>("eviction", name, &params, &eviction)),
        )
        .await;
        outcome.map_err(|_| {
            StepError::Failed("its disruption budget does not allow it".to_owned())
        })??;
        Ok(())
    }

    async fn delete<K: Namespaced>(&self, name: &str, uid: Option<&String>) -> Outcome {
        let params = DeleteParams::background()
            .preconditions(Preconditions { uid: uid.cloned(), resource_version: None });
        call(self.api::<K>().delete(name, &params)).await?;
        Ok(())
    }
}

fn params() -> PatchParams {
    PatchParams::apply(MANAGER)
}

fn disconnected() -> StepError {
    StepError::Outdated("the connection is gone".to_owned())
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
