//! Keeps the admission policies in place that [protect](valkey_operator_resources::protection) the clusters.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::reflector::Store;
use kube::{Api, Client, CustomResourceExt, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_resources::{MANAGER, protection};

use crate::kubernetes::{Guarded, call};
use valkey_operator_reconcile::pass::backoff;

/// Less than a new cluster takes to form.
const INTERVAL: Duration = Duration::from_secs(1);
/// How soon a policy or binding that someone has deleted is back.
const REPEAT: Duration = Duration::from_secs(600);

pub async fn keep(
    client: Client,
    clusters: Store<Guarded>,
    operator_namespace: &str,
) -> Infallible {
    // By UID, because a namespace or a CRD may have been deleted and created again.
    let (mut protected, mut repeat_at, mut failures) = (BTreeSet::new(), Instant::now(), 0);
    loop {
        let is_due = Instant::now() >= repeat_at;
        let present = clusters.state();
        let new = present.iter().filter(|cluster| is_due || !protected.contains(&cluster.uid()));
        let namespaces: BTreeSet<_> = new.filter_map(|cluster| cluster.namespace()).collect();
        if is_due || !namespaces.is_empty() {
            if let Err(error) = protect(&client, &namespaces, operator_namespace).await {
                tracing::warn!("cannot protect the clusters from deletion: {error:#}");
                failures += 1;
                tokio::time::sleep(backoff(failures)).await;
                continue;
            }
            (protected, failures) = (present.iter().map(|cluster| cluster.uid()).collect(), 0);
            repeat_at = if is_due { Instant::now() + REPEAT } else { repeat_at };
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn protect(
    client: &Client,
    namespaces: &BTreeSet<String>,
    operator_namespace: &str,
) -> Result<()> {
    let definition = owner::<CustomResourceDefinition>(client, ValkeyCluster::crd_name()).await?;
    apply(client, protection::OF_CLUSTERS, protection::of_clusters(&definition)).await?;
    bind(client, protection::binding_of_clusters(&definition)).await?;
    // Not before it is needed: the API server takes up to 30 s to know a new kind, and refuses meanwhile.
    if !namespaces.is_empty() {
        let policy = protection::of_definitions(&definition, operator_namespace);
        apply(client, protection::OF_DEFINITIONS, policy).await?;
    }
    for namespace in namespaces {
        let namespace = owner::<Namespace>(client, namespace).await?;
        bind(client, protection::binding_of_definitions(&namespace)).await?;
    }
    Ok(())
}

async fn owner<K>(client: &Client, name: &str) -> Result<OwnerReference>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
{
    let object = call(Api::<K>::all(client.clone()).get_metadata(name)).await?;
    object.owner_ref(&()).context("it has no UID")
}

async fn apply(client: &Client, name: &str, policy: Value) -> Result<()> {
    let api = Api::<ValidatingAdmissionPolicy>::all(client.clone());
    let params = PatchParams::apply(MANAGER).force();
    call(api.patch_metadata(name, &params, &Patch::Apply(policy))).await?;
    Ok(())
}

async fn bind(client: &Client, binding: Value) -> Result<()> {
    let api = Api::<ValidatingAdmissionPolicyBinding>::all(client.clone());
    let wanted: ValidatingAdmissionPolicyBinding = serde_json::from_value(binding)?;
    let Some(found) = call(api.get_metadata_opt(&wanted.name_any())).await? else {
        call(api.create(&PostParams::default(), &wanted)).await?;
        return Ok(());
    };
    ensure!(
        found.owner_references().iter().all(|owner| wanted.owner_references().contains(owner)),
        "the old binding {} is still being deleted",
        wanted.name_any()
    );
    Ok(())
}
