//! The controller for other operators' resources. It runs apart, with rights of its own.

mod pass;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::runtime::events::Recorder;
use kube::runtime::wait::{await_condition, conditions};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use tracing::Instrument;
use valkey_operator_api::label;
use valkey_operator_compat::Kind;

use crate::controller::Stop;
use crate::kubernetes::{CallError, Guarded, call, scoped};
use crate::options::Options;

/// Creates each kind's CRD if it is missing. One that is someone else's is used as it is.
pub async fn install_crds(client: &Client) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for kind in Kind::ALL {
        let (name, wanted): (_, CustomResourceDefinition) =
            (kind.crd_name(), serde_json::from_value(kind.crd())?);
        let outcome = match call(api.get_metadata_opt(&name))
            .await
            .with_context(|| format!("cannot read the CRD {name}"))?
        {
            None => call(api.create(&PostParams::default(), &wanted)).await.map(drop),
            // Once someone else has applied theirs over it, it has a second manager.
            Some(found)
                if is_ours(&found)
                    && found
                        .managed_fields()
                        .iter()
                        .filter(|entry| entry.subresource.is_none())
                        .count()
                        == 1 =>
            {
                call(api.patch(&name, &PatchParams::default(), &Patch::Merge(&wanted)))
                    .await
                    .map(drop)
            }
            Some(_) => Ok(()),
        };
        if let Err(CallError::Failed(why)) = outcome {
            anyhow::bail!("cannot install the CRD {name}: {why}");
        }
        let established = await_condition(api.clone(), &name, conditions::is_crd_established());
        tokio::time::timeout(Duration::from_secs(30), established)
            .await
            .with_context(|| format!("the CRD {name} is not served"))??;
    }
    Ok(())
}

fn is_ours(object: &impl ResourceExt) -> bool {
    object.labels().get(label::MANAGED_BY).is_some_and(|manager| manager == Kind::MANAGER)
}

pub async fn run(client: Client, options: &Options, stop: Stop) {
    let domain = options.operator().cluster_domain;
    let each = |(kind, namespace): (Kind, Option<String>)| {
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(kind.group(), kind.version(), kind.name()),
            kind.plural(),
        );
        let api = match &namespace {
            Some(namespace) => {
                Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource)
            }
            None => Api::all_with(client.clone(), &resource),
        };
        let ours =
            watcher::Config::default().labels(&format!("{}={}", label::MANAGED_BY, Kind::MANAGER));
        let recorder = Recorder::new(client.clone(), Kind::MANAGER.into());
        let context = pass::Context {
            client: client.clone(),
            recorder,
            kind,
            resource: resource.clone(),
            domain: domain.clone(),
        };
        let reconcile = move |object: Arc<DynamicObject>, context| {
            let span = tracing::info_span!(
                "translate",
                kind = kind.crd_name(),
                namespace = object.namespace(),
                name = object.name_any()
            );
            pass::run(object, context).instrument(span).map(Ok::<_, Infallible>)
        };
        Controller::new_with(api, watcher::Config::default(), resource)
            .owns(scoped::<Guarded>(&client, namespace.as_deref()), ours.clone())
            .owns(scoped::<Service>(&client, namespace.as_deref()), ours)
            .graceful_shutdown_on(stop.clone())
            .run(reconcile, |_, never, _| match *never {}, Arc::new(context))
            .for_each(async |_| ())
    };
    join_all(
        Kind::ALL
            .iter()
            .flat_map(|&kind| options.scopes().into_iter().map(move |scope| (kind, scope)))
            .map(each),
    )
    .await;
}
