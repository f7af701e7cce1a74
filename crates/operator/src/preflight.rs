//! Refuses to start, and says what to do, rather than ignore resources in silence.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use valkey_operator_resources::install::{Reach, Right};

use crate::kubernetes::{CallError, call};
use crate::options::Options;

const REMEDY: &str = "Install this version's CRDs and RBAC in the way that you installed the operator: with its chart, its kustomize base or deploy/install.yaml";

/// Each takes a connection, and there are dozens for each watched namespace.
const CHECKS_AT_ONCE: usize = 16;

/// Waits while the API server fails, because exiting would only add the kubelet's back-off to the outage.
pub async fn check(client: &Client, options: &Options) -> Result<()> {
    loop {
        match check_once(client, options).await {
            Err(error) if error.is::<CallError>() => {
                tracing::warn!("waiting for the Kubernetes API: {error}");
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            outcome => return outcome,
        }
    }
}

async fn check_once(client: &Client, options: &Options) -> Result<()> {
    check_rights(client, options).await?;
    if options.compat {
        return Ok(());
    }
    for wanted in valkey_operator_api::crds() {
        let name = wanted.name_any();
        let installed =
            call(Api::<CustomResourceDefinition>::all(client.clone()).get_opt(&name)).await?;
        let installed =
            installed.with_context(|| format!("The CRD {name} is not installed. {REMEDY}"))?;
        let missing = missing_from(&installed, &wanted);
        ensure!(
            missing.is_empty(),
            "The CRD {name} is older than this operator: it lacks {:.300}. {REMEDY}",
            missing.join(", ")
        );
    }
    Ok(())
}

async fn check_rights(client: &Client, options: &Options) -> Result<()> {
    let mut checks = Vec::new();
    for right in options.program().rights() {
        let namespaces = match right.reach {
            Reach::Cluster => vec![None],
            Reach::WatchedNamespaces => options.scopes(),
            Reach::OwnNamespace => vec![Some(options.lease_namespace.clone())],
        };
        for namespace in namespaces {
            checks.extend(
                right.verbs.iter().map(|verb| denial(client, right, verb, namespace.clone())),
            );
        }
    }
    let denials = stream::iter(checks).buffered(CHECKS_AT_ONCE).try_collect::<Vec<_>>();
    let denials = denials.await?;
    let denied: Vec<_> = denials.into_iter().flatten().collect();
    ensure!(
        denied.is_empty(),
        "The operator's ServiceAccount may not {:.600}. {}",
        denied.join(", "),
        if options.compat {
            REMEDY.replace("install.yaml", "compat.yaml")
        } else {
            REMEDY.to_owned()
        }
    );
    Ok(())
}

async fn denial(
    client: &Client,
    right: Right,
    verb: &str,
    namespace: Option<String>,
) -> Result<Option<String>> {
    let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let mut path = right.resource.split('/').map(str::to_owned);
    let attributes = ResourceAttributes {
        group: Some(right.group.to_owned()),
        resource: path.next(),
        subresource: path.next(),
        verb: Some(verb.to_owned()),
        name: right.name(),
        namespace,
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec {
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = call(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
    Ok((!answer.status.is_some_and(|status| status.allowed))
        .then(|| format!("{verb} {}{place}", right.resource)))
}

/// The API server drops fields that its CRD lacks, so they would do nothing. A newer CRD is fine.
fn missing_from(
    installed: &CustomResourceDefinition,
    wanted: &CustomResourceDefinition,
) -> Vec<String> {
    let mut missing = Vec::new();
    for wanted in &wanted.spec.versions {
        let served = installed
            .spec
            .versions
            .iter()
            .find(|version| version.name == wanted.name && version.served);
        let [installed, schema] = [served, Some(wanted)]
            .map(|version| version?.schema.as_ref()?.open_api_v3_schema.as_ref());
        match installed.zip(schema) {
            Some((installed, schema)) => compare(installed, schema, "", &mut missing),
            None => missing.push(format!("version {}", wanted.name)),
        }
    }
    missing
}

fn compare(
    installed: &JSONSchemaProps,
    wanted: &JSONSchemaProps,
    path: &str,
    missing: &mut Vec<String>,
) {
    for (name, wanted) in wanted.properties.iter().flatten() {
        match installed.properties.as_ref().and_then(|fields| fields.get(name)) {
            Some(installed) => compare(installed, wanted, &format!("{path}{name}."), missing),
            None => missing.push(format!("{path}{name}")),
        }
    }
    if let (
        Some(JSONSchemaPropsOrArray::Schema(installed)),
        Some(JSONSchemaPropsOrArray::Schema(wanted)),
    ) = (&installed.items, &wanted.items)
    {
        compare(installed, wanted, path, missing);
    }
}
