//! The Services of `spec.extraServices`, whose names others may use too.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::ObjectRef;
use valkey_operator_reconcile::inventory;
use valkey_operator_resources::{MANAGER, extra_services};

use super::objects::asked;
use super::{Executor, Outcome};
use crate::kubernetes::call;

impl Executor<'_> {
    /// Without force, the API server refuses to change a Service that someone has made since we looked.
    pub(super) async fn apply_extra_service(&self, index: u8) -> Outcome {
        let service = asked(extra_services::service(self.blueprint, index.into()))?;
        let live = self.context.caches.services.get(&ObjectRef::from_obj(&service));
        let force = live
            .is_some_and(|live| inventory::name_conflict(&live.metadata, self.blueprint).is_none());
        let params = PatchParams { force, ..PatchParams::apply(MANAGER) };
        let (api, name) = (self.api::<Service>(), service.name_any());
        call(api.patch_metadata(&name, &params, &Patch::Apply(&service))).await?;
        Ok(())
    }

    pub(super) async fn remove_former_services(&self) -> Outcome {
        for service in self.context.caches.services.state() {
            if extra_services::is_former(self.blueprint, &service) {
                self.delete::<Service>(&service.name_any(), service.metadata.uid.as_ref()).await?;
            }
        }
        Ok(())
    }
}
