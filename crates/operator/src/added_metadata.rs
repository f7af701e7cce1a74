//! Keeps the spec's labels and annotations on the objects that are not applied whole.

use kube::runtime::reflector::{ObjectRef, Store};
use serde_json::{Value, json};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::PatchedObject;
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::user_metadata::{self, InPlace};

use crate::kubernetes::Namespaced;
use crate::watches::Caches;

pub struct AddedMetadata<'a> {
    blueprint: &'a Blueprint,
    caches: &'a Caches,
    of_stateful_sets: InPlace,
    of_pods: InPlace,
    of_pvcs: InPlace,
}

impl<'a> AddedMetadata<'a> {
    pub fn new(blueprint: &'a Blueprint, caches: &'a Caches) -> Self {
        Self {
            blueprint,
            caches,
            of_stateful_sets: user_metadata::of_stateful_sets(blueprint).into(),
            of_pods: user_metadata::of_pods(blueprint).into(),
            of_pvcs: user_metadata::of_pvcs(blueprint).into(),
        }
    }

    /// The merge patches that are due, each with the name of its object.
    pub fn patches(&self, object: PatchedObject) -> Vec<(String, Value)> {
        let Self { blueprint, caches, .. } = self;
        let due = match object {
            PatchedObject::StatefulSet(shard) => self.of_stateful_set(blueprint.shard_name(shard)),
            PatchedObject::Pod(id) => self.of(&caches.pods, blueprint.pod_name(id), &self.of_pods),
            PatchedObject::Pvc(id) => self.of(&caches.pvcs, blueprint.pvc_name(id), &self.of_pvcs),
            PatchedObject::Secrets => return self.of_secrets(),
        };
        Vec::from_iter(due)
    }

    fn of_secrets(&self) -> Vec<(String, Value)> {
        let blueprint = self.blueprint;
        let users = blueprint.password_secrets().into_keys();
        let names = users
            .map(|user| blueprint.connection_secret_name(&user))
            .chain([blueprint.node_secret_name(), blueprint.authority_secret_name()]);
        let each = |name: String| {
            let added = user_metadata::of_secret(blueprint, &name).into();
            self.of(&self.caches.secrets, name, &added)
        };
        names.filter_map(each).collect()
    }

    /// Its template too. That restarts nothing, because only the operator replaces pods.
    fn of_stateful_set(&self, name: String) -> Option<(String, Value)> {
        let set = self.find(&self.caches.stateful_sets, &name)?;
        let template = self.of_pods.patch(set.spec.as_ref()?.template.metadata.as_ref()?);
        let own = self.of_stateful_sets.patch(&set.metadata);
        own.as_ref().or(template.as_ref())?;
        let mut patch = json!({"metadata": own});
        patch["metadata"]["uid"] = json!(set.metadata.uid);
        if let Some(metadata) = template {
            patch["spec"] = json!({"template": {"metadata": metadata}});
        }
        Some((name, patch))
    }

    fn of<K: Namespaced>(
        &self,
        store: &Store<K>,
        name: String,
        added: &InPlace,
    ) -> Option<(String, Value)> {
        let live = self.find(store, &name)?;
        let mut metadata = added.patch(live.meta())?;
        metadata["uid"] = json!(live.meta().uid);
        Some((name, json!({"metadata": metadata})))
    }

    fn find<K: Namespaced>(&self, store: &Store<K>, name: &str) -> Option<std::sync::Arc<K>> {
        let live = store.get(&ObjectRef::new(name).within(&self.blueprint.namespace))?;
        let is_ours = inventory::is_labelled(live.meta(), &self.blueprint.name);
        (is_ours && live.meta().deletion_timestamp.is_none()).then_some(live)
    }
}
