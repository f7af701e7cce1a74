//! Asks the API server which of several pods a namespace would admit, by creating them in a dry run.
//!
//! That covers LimitRanges, quotas, OpenShift and policy engines alike, with no knowledge of any.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod, PodTemplateSpec};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use valkey_operator_resources::{Blueprint, InvalidSpec, Sizing};

use crate::kubernetes::{CallError, call};

/// OpenShift puts it on every namespace.
const ASSIGNED_USERS: &str = "openshift.io/sa.scc.uid-range";

/// In a refusal that ends when there is room.
pub(crate) const OVER_QUOTA: &str = "exceeded quota";

/// The Job that `build` makes from the first blueprint whose pod is admitted.
pub async fn admitted_job(
    client: &Client,
    blueprint: &Blueprint,
    build: impl Fn(&Blueprint) -> Result<Job, InvalidSpec>,
) -> Result<Job, CallError> {
    let pod = |it: &Blueprint| Ok(build(it)?.spec.unwrap_or_default().template);
    Ok(build(&admitted(client, blueprint, pod).await?)?)
}

/// If none is admitted, the usual one: Kubernetes then refuses its pod, and status quotes why.
pub(crate) async fn admitted(
    client: &Client,
    blueprint: &Blueprint,
    pod: impl Fn(&Blueprint) -> Result<PodTemplateSpec, InvalidSpec>,
) -> Result<Blueprint, CallError> {
    if let Some(sized) = first_admitted_sizing(client, blueprint, &pod).await? {
        return Ok(sized);
    }
    // Our own user comes first, so that it stays wherever it has been allowed.
    let namespace = call(Api::<Namespace>::all(client.clone()).get(&blueprint.namespace)).await;
    if !namespace.is_ok_and(|namespace| namespace.annotations().contains_key(ASSIGNED_USERS)) {
        return Ok(blueprint.clone());
    }
    let assigned = Blueprint { namespace_assigns_user: true, ..blueprint.clone() };
    Ok(first_admitted_sizing(client, &assigned, &pod).await?.unwrap_or(assigned))
}

async fn first_admitted_sizing(
    client: &Client,
    blueprint: &Blueprint,
    pod: impl Fn(&Blueprint) -> Result<PodTemplateSpec, InvalidSpec>,
) -> Result<Option<Blueprint>, CallError> {
    let (mut tried, mut over_quota) = (Vec::new(), None);
    for sizing in Sizing::ALL {
        let candidate = Blueprint { sizing, ..blueprint.clone() };
        let template = pod(&candidate)?;
        if tried.contains(&template) {
            continue;
        }
        match refusal(client, &blueprint.namespace, template.clone()).await? {
            None => return Ok(Some(candidate)),
            // Quotas are checked last, and the pod that this one replaces may be using the room.
            // `WithinServers` needs the least of it, and so fits first.
            Some(why)
                if why.contains(OVER_QUOTA)
                    && (over_quota.is_none() || sizing == Sizing::WithinServers) =>
            {
                over_quota = Some(candidate);
            }
            Some(_) => {}
        }
        tried.push(template);
    }
    Ok(over_quota)
}

/// No answer is an error, and never taken for a refusal.
async fn refusal(
    client: &Client,
    namespace: &str,
    template: PodTemplateSpec,
) -> Result<Option<String>, CallError> {
    let mut pod =
        Pod { metadata: template.metadata.unwrap_or_default(), spec: template.spec, status: None };
    pod.metadata.generate_name = Some("valkey-".into());
    let (pods, dry_run) = (
        Api::<Pod>::namespaced(client.clone(), namespace),
        PostParams { dry_run: true, field_manager: None },
    );
    call(async {
        match pods.create(&dry_run, &pod).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Ok(Some(status.message))
            }
            outcome => outcome.map(|_| None),
        }
    })
    .await
}
