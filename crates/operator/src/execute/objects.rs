//! Calls to the API server.

use crate::kubernetes::CallError;
use std::time::SystemTime;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use valkey_operator_api::{ValkeyReplicas, label};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::{ObjectId, PatchedObject, Routing};
use valkey_operator_reconcile::{KeyringChange, PrimaryRecord};
use valkey_operator_resources::certificate::certificate;
use valkey_operator_resources::foreign::{Certificate, PodMonitor};
use valkey_operator_resources::replicas::valkey_replicas;
use valkey_operator_resources::{
    Blueprint, MANAGER, annotation, bytes, exporter, network, policy, user_metadata, workload,
};

use super::{Executor, Outcome};
use crate::added_metadata::AddedMetadata;
use crate::kubernetes::{Namespaced, call, patch_of};

impl Executor<'_> {
    pub(super) async fn apply_object(&self, object: ObjectId) -> Outcome {
        let blueprint = self.blueprint;
        match object {
            ObjectId::ClientService => self.server_side(&network::client_service(blueprint)).await,
            ObjectId::HeadlessService => {
                self.server_side(&network::headless_service(blueprint)).await
            }
            ObjectId::ReadService => self.server_side(&network::read_service(blueprint)).await,
            ObjectId::SentinelService => {
                self.server_side(&asked(network::sentinel_service(blueprint))?).await
            }
            ObjectId::ExtraService(index) => self.apply_extra_service(index).await,
            ObjectId::FormerServices => asked(None),
            ObjectId::ValkeyReplicas => self.apply_valkey_replicas().await,
            ObjectId::MetadataOf(object) => self.patch_added_metadata(object).await,
            ObjectId::PodService(member) => {
                self.server_side(&network::pod_service(blueprint, member)).await
            }
            ObjectId::ExternalService(member) => {
                self.server_side(&asked(network::external_service(blueprint, member))?).await
            }
            ObjectId::Budget(shard) => {
                self.server_side(&asked(workload::disruption_budget(blueprint, shard))?).await
            }
            ObjectId::NetworkPolicy => {
                self.server_side(&asked(policy::network_policy(blueprint))?).await
            }
            ObjectId::JobPolicy => self.server_side(&asked(policy::job_policy(blueprint))?).await,
            ObjectId::Monitor => self.server_side(&asked(exporter::monitor(blueprint))?).await,
            ObjectId::Certificate => self.server_side(&asked(certificate(blueprint))?).await,
        }
    }

    pub(super) async fn remove_object(&self, object: ObjectId) -> Outcome {
        let name = object.name(self.blueprint);
        match object {
            ObjectId::Budget(_) => self.delete::<PodDisruptionBudget>(&name, None).await,
            ObjectId::MetadataOf(_) => asked(None),
            ObjectId::FormerServices => self.remove_former_services().await,
            ObjectId::ValkeyReplicas => self.delete::<ValkeyReplicas>(&name, None).await,
            ObjectId::Monitor => self.delete::<PodMonitor>(&name, None).await,
            ObjectId::NetworkPolicy | ObjectId::JobPolicy => {
                self.delete::<NetworkPolicy>(&name, None).await
            }
            ObjectId::Certificate => self.delete::<Certificate>(&name, None).await,
            ObjectId::ClientService
            | ObjectId::HeadlessService
            | ObjectId::ReadService
            | ObjectId::SentinelService
            | ObjectId::ExtraService(_)
            | ObjectId::PodService(_)
            | ObjectId::ExternalService(_) => self.delete::<Service>(&name, None).await,
        }
    }

    /// It carries the resource version, or is not forced, so that an autoscaler's write is never undone.
    async fn apply_valkey_replicas(&self) -> Outcome {
        let Blueprint { name, namespace, .. } = self.blueprint;
        let live = self.context.caches.replicas.get(&ObjectRef::new(name).within(namespace));
        let wanted = asked(valkey_replicas(self.blueprint, live.as_deref()))?;
        let (api, apply) =
            (self.api::<ValkeyReplicas>(), PatchParams { force: live.is_some(), ..params() });
        call(api.patch_metadata(name, &apply, &Patch::Apply(&wanted))).await?;
        let status = Patch::Merge(json!({"status": wanted.status}));
        call(api.patch_status(name, &params(), &status)).await?;
        Ok(())
    }

    async fn patch_added_metadata(&self, object: PatchedObject) -> Outcome {
        let patches = AddedMetadata::new(self.blueprint, &self.context.caches).patches(object);
        for (name, patch) in patches {
            match object {
                PatchedObject::StatefulSet(_) => self.merge::<StatefulSet>(&name, patch).await?,
                PatchedObject::Pod(_) => self.merge::<Pod>(&name, patch).await?,
                PatchedObject::Pvc(member) => self.merge_claim(member, patch).await?,
                PatchedObject::Secrets => self.merge::<Secret>(&name, patch).await?,
            }
        }
        Ok(())
    }

    pub(super) async fn annotate_pod(
        &self,
        member: MemberId,
        uid: Option<&String>,
        key: &str,
        value: &str,
    ) -> Outcome {
        let mut patch = json!({"metadata": {"annotations": {key: value}}});
        uid.into_iter().for_each(|uid| patch["metadata"]["uid"] = json!(uid));
        self.merge::<Pod>(&self.blueprint.pod_name(member), patch).await
    }

    pub(super) async fn record(&self, version: &str, record: &PrimaryRecord) -> Outcome {
        let metadata = json!({"resourceVersion": version, "annotations": {annotation::PRIMARY_RECORD: json!(record).to_string()}});
        self.merge::<Service>(&self.blueprint.name, json!({"metadata": metadata})).await
    }

    pub(super) async fn route(&self, member: MemberId, uid: &str, routing: Routing) -> Outcome {
        let labels =
            json!({label::ROLE: routing.role, label::READS: routing.reads.then_some("true")});
        self.merge::<Pod>(
            &self.blueprint.pod_name(member),
            json!({"metadata": {"uid": uid, "labels": labels}}),
        )
        .await
    }

    pub(super) async fn merge_claim(&self, member: MemberId, patch: Value) -> Outcome {
        self.merge::<PersistentVolumeClaim>(&self.blueprint.pvc_name(member), patch).await
    }

    /// A size as the user wrote it.
    pub(super) fn spelling_of(&self, size: u64) -> String {
        let typed =
            self.blueprint.spec.persistence.as_ref().map(|persistence| persistence.size.0.clone());
        typed.filter(|typed| bytes(typed) == Some(size)).unwrap_or_else(|| size.to_string())
    }

    /// A UID in the patch is a precondition, because it cannot be changed.
    async fn merge<K: Namespaced>(&self, name: &str, patch: Value) -> Outcome {
        call(self.api::<K>().patch_metadata(name, &params(), &Patch::Strategic(patch))).await?;
        Ok(())
    }

    /// Each carries the resource version that it was derived from, so no password is ever replaced unseen.
    pub(super) async fn write_secrets(&self, changes: &[KeyringChange]) -> Outcome {
        let writes = self
            .secrets
            .writes(self.blueprint, changes, SystemTime::now())
            .map_err(|error| CallError::Failed(format!("{error:#}")))?;
        // First, while the keyring still names their users.
        for name in &self.secrets.obsolete {
            self.delete::<Secret>(name, None).await?;
        }
        for secret in writes {
            if secret.metadata.resource_version.is_some() {
                self.server_side(&secret).await?;
            } else {
                // From here on they are patched: an apply could not remove what the creation has set.
                let added = user_metadata::of_secret(self.blueprint, &secret.name_any());
                let metadata = user_metadata::add(secret.metadata, &added);
                self.create(&Secret { metadata, ..secret }).await?;
            }
        }
        Ok(())
    }

    pub(super) fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.blueprint.namespace)
    }

    pub(super) async fn create<K: Namespaced>(&self, object: &K) -> Outcome {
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

    pub(super) async fn patch<K: Namespaced>(
        &self,
        name: &str,
        uid: &str,
        operations: impl IntoIterator<Item = Value>,
    ) -> Outcome {
        call(self.api::<K>().patch_metadata(name, &params(), &patch_of(uid, operations)?)).await?;
        Ok(())
    }

    pub(super) async fn evict(&self, name: &str, uid: &str) -> Outcome {
        let metadata = json!({"name": name});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": {"preconditions": {"uid": uid}}});
        let pods = Api::<Pod>::namespaced(self.evictor.clone(), &self.blueprint.namespace);
        let params = PostParams::default();
        // No shorter deadline: an eviction that is abandoned half-way uses the budget up for two minutes.
        call(pods.create_subresource::<_, Value>("eviction", name, &params, &eviction)).await?;
        Ok(())
    }

    pub(super) async fn delete<K: Namespaced>(&self, name: &str, uid: Option<&String>) -> Outcome {
        let params = DeleteParams::background()
            .preconditions(Preconditions { uid: uid.cloned(), resource_version: None });
        call(self.api::<K>().delete(name, &params)).await?;
        Ok(())
    }
}

pub(super) fn asked<K>(object: Option<K>) -> Result<K, CallError> {
    object.ok_or_else(|| CallError::Failed("the spec asks for none".to_owned()))
}

fn params() -> PatchParams {
    PatchParams::apply(MANAGER)
}
