//! Changes to a shard's StatefulSet.

use crate::kubernetes::CallError;
use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::LimitRange;
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::runtime::reflector::ObjectRef;
use serde_json::{Value, json};
use valkey_operator_reconcile::inventory::annotated;
use valkey_operator_resources::{Blueprint, annotation, workload};

use super::{Executor, Outcome};
use crate::admission::{OVER_QUOTA, admitted};
use crate::kubernetes::{annotation_path, call, set, test};

const TEMPLATE: &str = "/spec/template";

impl Executor<'_> {
    /// A StatefulSet is patched a field at a time: applying it whole would write its template too.
    pub(super) async fn patch_stateful_set<const N: usize>(
        &self,
        shard: u16,
        uid: &str,
        operations: [Value; N],
    ) -> Outcome {
        self.patch::<StatefulSet>(&self.blueprint.shard_name(shard), uid, operations.to_vec()).await
    }

    pub(super) async fn resize(
        &self,
        shard: u16,
        uid: &str,
        from: u8,
        to: u8,
        spare: bool,
    ) -> Outcome {
        let resize = [test("/spec/replicas", from), set("/spec/replicas", to)];
        if to <= from {
            return self.patch_stateful_set(shard, uid, resize).await;
        }
        let [is_unchanged, grow] = resize;
        let note = set(
            &annotation_path(annotation::SPARE),
            if spare { (to - 1).to_string() } else { String::new() },
        );
        self.patch_stateful_set(shard, uid, [is_unchanged, grow, note]).await
    }

    pub(super) async fn blueprint_for_pods(&self) -> Result<&Blueprint, CallError> {
        self.admitted.get_or_try_init(|| self.ask_what_is_admitted()).await
    }

    /// The namespace's policies matter only to a new template, so they are not watched.
    async fn ask_what_is_admitted(&self) -> Result<Blueprint, CallError> {
        let ranges = call(self.api::<LimitRange>().list(&ListParams::default())).await?;
        let limits = ranges.into_iter().filter_map(|range| range.spec).flat_map(|spec| spec.limits);
        let requests = limits.filter_map(|limit| limit.default_request);
        let namespace_requests = requests.flat_map(BTreeMap::into_keys).collect();
        let blueprint = Blueprint { namespace_requests, ..self.blueprint.clone() };
        admitted(&self.context.client, &blueprint, workload::first_pod).await
    }

    pub(super) async fn write_template(&self, shard: u16, uid: &str, is_canary: bool) -> Outcome {
        let present = self.whole_stateful_set(shard).await?;
        let template = || json!(present.spec.as_ref().map(|spec| &spec.template)).to_string();
        let mut pvcs =
            present.spec.iter().flat_map(|spec| spec.volume_claim_templates.iter().flatten());
        let blueprint = self.blueprint_for_pods().await?;
        let interim = pvcs.next().is_none().then(|| blueprint.without_persistence());
        let fallback = is_canary.then(|| fallback_of(&present).unwrap_or_else(template));
        self.swap_template(
            shard,
            uid,
            &present,
            json!(workload::template(interim.as_ref().unwrap_or(blueprint), shard)?),
            fallback,
        )
        .await
    }

    pub(super) async fn restore_template(&self, shard: u16, uid: &str) -> Outcome {
        let present = self.whole_stateful_set(shard).await?;
        let fallback =
            fallback_of(&present).ok_or_else(|| CallError::Outdated("it is done".to_owned()))?;
        let template = serde_json::from_str(&fallback)
            .map_err(|error| CallError::Failed(error.to_string()))?;
        self.swap_template(shard, uid, &present, template, None).await
    }

    async fn swap_template(
        &self,
        shard: u16,
        uid: &str,
        present: &StatefulSet,
        template: Value,
        fallback: Option<String>,
    ) -> Outcome {
        let operations = [
            test("/metadata/generation", present.metadata.generation),
            set(TEMPLATE, template),
            set(&annotation_path(annotation::FALLBACK), fallback.unwrap_or_default()),
        ];
        self.patch_stateful_set(shard, uid, operations).await
    }

    pub(super) async fn orphan_stateful_set(&self, shard: u16, uid: &str) -> Outcome {
        // Without a successor, no pod of the shard would come back. Names and quotas are checked last.
        let successor = workload::stateful_set(self.blueprint, shard, 1)?;
        let dry_run = PostParams { dry_run: true, field_manager: None };
        if let Err(CallError::Failed(why)) = call(self.api().create(&dry_run, &successor)).await
            && !why.contains(OVER_QUOTA)
        {
            return Err(CallError::Failed(format!("its successor is refused: {why}")));
        }
        let params = DeleteParams::orphan()
            .preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        call(self.api::<StatefulSet>().delete(&self.blueprint.shard_name(shard), &params)).await?;
        Ok(())
    }

    /// With the template that the cache lacks, if the cache has seen this generation.
    async fn whole_stateful_set(&self, shard: u16) -> Result<StatefulSet, CallError> {
        let name = self.blueprint.shard_name(shard);
        let key = ObjectRef::new(&name).within(&self.blueprint.namespace);
        let cached = self.context.caches.stateful_sets.get(&key);
        let whole = call(self.api::<StatefulSet>().get(&name)).await?;
        match cached.is_some_and(|cached| cached.metadata.generation == whole.metadata.generation) {
            true => Ok(whole),
            false => Err(CallError::Outdated("the cache is behind".to_owned())),
        }
    }
}

fn fallback_of(set: &StatefulSet) -> Option<String> {
    annotated(&set.metadata, annotation::FALLBACK).filter(|text| !text.is_empty())
}
