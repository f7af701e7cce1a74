//! One pass over one foreign resource.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::jiff::Timestamp;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams,
};
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use valkey_operator_api::{ValkeyCluster, label, reason};
use valkey_operator_compat::{Kind, Outcome, Translation};
use valkey_operator_contract::digest;
use valkey_operator_reconcile::inventory::{annotated, covers};

use super::is_ours;
use crate::kubernetes::{CallError, Namespaced, call, patch_of, set};

/// On the foreign resource: go ahead although the other operator's volumes are there.
const START_EMPTY: &str = "valkey-operator.rs/start-empty";
/// Nothing watches for an obstacle to go.
const RETRY: Duration = Duration::from_secs(5);
/// On what we apply. It is not in our group, where an annotation would be a request.
const APPLIED: &str = "compat.valkey-operator.rs/revision";

pub struct Context {
    pub client: Client,
    pub recorder: Recorder,
    pub kind: Kind,
    pub resource: ApiResource,
    pub domain: String,
}

pub async fn run(object: Arc<DynamicObject>, context: Arc<Context>) -> Action {
    match (Pass { context: &context, object: &object }).run().await {
        Ok(action) => action,
        Err(error) => {
            tracing::warn!("cannot go on: {error}");
            Action::requeue(RETRY)
        }
    }
}

struct Pass<'a> {
    context: &'a Context,
    object: &'a DynamicObject,
}

impl Pass<'_> {
    async fn run(&self) -> Result<Action, CallError> {
        let Context { kind, domain, .. } = self.context;
        if self.object.metadata.deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        let services = call(self.api::<Service>().list(&ListParams::default())).await?;
        let stateful_sets =
            call(self.api::<StatefulSet>().list_metadata(&ListParams::default())).await?;
        let mut children = services
            .iter()
            .map(|service| ("Service", &service.metadata, is_ours(service)))
            .chain(stateful_sets.iter().map(|set| ("StatefulSet", &set.metadata, false)));
        if let Some((kind, metadata, _)) =
            children.find(|(_, metadata, is_ours)| !is_ours && self.owns(metadata))
        {
            // Its status is that operator's too.
            self.warn(format!(
                "Another operator runs this resource and owns {kind} {}, so it is left alone.",
                metadata.name.as_deref().unwrap_or_default()
            ))
            .await;
            return Ok(Action::requeue(RETRY * 60));
        }
        let resource = json!(self.object);
        let translation = kind.translate(&resource, domain);
        let mut cluster =
            call(self.api::<ValkeyCluster>().get_opt(&self.object.name_any())).await?;
        let name_conflict = match translation.notes.iter().any(|note| note.blocks) {
            true => None,
            false => match self.apply(&translation, &mut cluster, &services.items).await {
                Ok(()) => None,
                Err(error) => Some(error.to_string()),
            },
        };
        let next =
            if name_conflict.is_some() { Action::requeue(RETRY) } else { Action::await_change() };
        let outcome = Outcome {
            notes: &translation.notes,
            name_conflict,
            cluster: cluster.as_ref().filter(|cluster| self.owns(&cluster.metadata)),
        };
        let status =
            kind.status(&resource, &outcome, &Timestamp::now().strftime("%FT%TZ").to_string());
        if status != resource["status"] {
            self.write_status(&status).await?;
        }
        Ok(next)
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.object.namespace().unwrap_or_default())
    }

    fn owns(&self, metadata: &ObjectMeta) -> bool {
        metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| Some(&owner.uid) == self.object.metadata.uid.as_ref())
    }

    async fn apply(
        &self,
        translation: &Translation,
        cluster: &mut Option<ValkeyCluster>,
        services: &[Service],
    ) -> Result<(), CallError> {
        if let Some(pvc) = translation
            .old_claim
            .as_ref()
            .filter(|_| cluster.is_none() && !self.object.annotations().contains_key(START_EMPTY))
            && call(self.api::<PersistentVolumeClaim>().get_metadata_opt(pvc)).await?.is_some()
        {
            return Err(CallError::Failed(format!(
                "PVC {pvc} has the other operator's data, which a new cluster would not have. Move the data as docs/how-to/moving-in.md says, or annotate this resource with {START_EMPTY}=true."
            )));
        }
        let find = |wanted: &Value| {
            services
                .iter()
                .find(|service| wanted["metadata"]["name"] == json!(service.metadata.name))
        };
        let live = |wanted: &Value| find(wanted).map(Resource::meta);
        let all = translation
            .services
            .iter()
            .map(|wanted| (wanted, live(wanted)))
            .chain([(&translation.cluster, cluster.as_ref().map(Resource::meta))]);
        if let Some((wanted, _)) =
            all.into_iter().find(|(_, live)| live.is_some_and(|live| !self.owns(live)))
        {
            let [kind, name] = [&wanted["kind"], &wanted["metadata"]["name"]]
                .map(|text| text.as_str().unwrap_or_default());
            return Err(CallError::Failed(format!(
                "{kind} {name} exists and does not belong to this resource. Delete it, or give this resource another name."
            )));
        }
        // One of our fields that was edited by hand is put back. Fields that were added stay.
        let is_intact = cluster.as_ref().is_some_and(|live| {
            covers(&json!(live.spec), &normalized(&translation.cluster["spec"]))
        });
        if let Some(applied) = self
            .server_side(
                &translation.cluster,
                cluster.as_ref().filter(|_| is_intact).map(Resource::meta),
            )
            .await?
        {
            *cluster = Some(applied);
        }
        for wanted in &translation.services {
            // Whether a Service is headless cannot be changed: one way is refused, and the other is ignored.
            let intact = find(wanted)
                .filter(|live| covers(&json!(live.spec), &wanted["spec"]))
                .map(Resource::meta);
            let outcome = self.server_side::<Service>(wanted, intact).await;
            let must_go = match &outcome {
                Ok(applied) => applied.iter().flat_map(|service| &service.spec).any(|spec| {
                    spec.cluster_ip.as_deref() == Some("None")
                        && wanted["spec"]["clusterIP"].is_null()
                }),
                Err(error) => error.to_string().contains("clusterIP"),
            };
            match live(wanted).filter(|_| must_go) {
                Some(old) => self.delete_service(old).await?,
                None => outcome.map(drop)?,
            }
        }
        for unwanted in services.iter().map(Resource::meta).filter(|service| {
            self.owns(service)
                && translation
                    .services
                    .iter()
                    .all(|wanted| wanted["metadata"]["name"] != json!(service.name))
        }) {
            self.delete_service(unwanted).await?;
        }
        Ok(())
    }

    async fn delete_service(&self, service: &ObjectMeta) -> Result<(), CallError> {
        call(
            self.api::<Service>()
                .delete(service.name.as_deref().unwrap_or_default(), &DeleteParams::default()),
        )
        .await
        .map(drop)
    }

    /// Writes nothing if `live` was made from the same.
    async fn server_side<K: Namespaced>(
        &self,
        wanted: &Value,
        live: Option<&ObjectMeta>,
    ) -> Result<Option<K>, CallError> {
        let (revision, mut object) = (digest([wanted.to_string()]), wanted.clone());
        if live.and_then(|live| annotated(live, APPLIED)).as_ref() == Some(&revision) {
            return Ok(None);
        }
        let owner = self.object.controller_owner_ref(&self.context.resource).map(|owner| {
            k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference {
                block_owner_deletion: None,
                ..owner
            }
        });
        let metadata = &mut object["metadata"];
        (metadata["ownerReferences"], metadata["labels"], metadata["annotations"]) =
            (json!([owner]), json!({label::MANAGED_BY: Kind::MANAGER}), json!({APPLIED: revision}));
        let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
        call(self.api::<K>().patch(
            name,
            &PatchParams::apply(Kind::MANAGER).force(),
            &Patch::Apply(&object),
        ))
        .await
        .map(Some)
    }

    async fn write_status(&self, status: &Value) -> Result<(), CallError> {
        let api = Api::<DynamicObject>::namespaced_with(
            self.context.client.clone(),
            &self.object.namespace().unwrap_or_default(),
            &self.context.resource,
        );
        let (name, params, patch) = (
            self.object.name_any(),
            PatchParams::default(),
            patch_of(&self.object.uid().unwrap_or_default(), [set("/status", status)])?,
        );
        match call(api.patch_status(&name, &params, &patch)).await {
            // The other operator's own CRD may have no such subresource.
            Err(CallError::Outdated(_)) => call(api.patch(&name, &params, &patch)).await.map(drop),
            outcome => outcome.map(drop),
        }
    }

    async fn warn(&self, note: String) {
        tracing::warn!("{note}");
        let event = Event {
            type_: EventType::Warning,
            reason: reason::NAME_TAKEN.into(),
            action: "Translate".into(),
            note: Some(note),
            secondary: None,
        };
        let _already_logged = call(
            self.context.recorder.publish(&event, &self.object.object_ref(&self.context.resource)),
        )
        .await;
    }
}

/// As our own type writes it.
fn normalized(spec: &Value) -> Value {
    serde_json::from_value::<valkey_operator_api::ValkeyClusterSpec>(spec.clone())
        .map(|spec| json!(spec))
        .unwrap_or_default()
}
