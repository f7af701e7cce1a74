//! The Kubernetes events that say why an object is stuck.

use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client};
use valkey_operator_reconcile::snapshot::{Event, Job};

use crate::kubernetes::call;

/// Absent if it cannot be fetched: it must not hold up a repair.
pub async fn latest(client: &Client, namespace: &str, uid: &str) -> Option<Event> {
    let about = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let api = Api::<core::Event>::namespaced(client.clone(), namespace);
    let events = call(api.list(&about)).await.ok()?;
    let is_warning = |event: &core::Event| event.type_.as_deref() == Some("Warning");
    let time = |event: &core::Event| {
        let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
        let precise = repeated.or(event.event_time.as_ref()).map(|time| time.0);
        precise.or(event.last_timestamp.as_ref().map(|time| time.0))
    };
    // A provisioner repeats "provisioning" beside each of its failures, and the failure says more.
    let is_claim = |event: &core::Event| {
        event.involved_object.kind.as_deref() == Some("PersistentVolumeClaim")
    };
    let latest = events.into_iter().max_by_key(|event| {
        (is_claim(event) && is_warning(event), time(event), is_warning(event))
    })?;
    Some(Event { warning: is_warning(&latest), message: latest.message? })
}

/// Only an event says why Kubernetes refuses the pod of a Job.
pub async fn quote_refusal(client: &Client, namespace: &str, job: &mut Job) {
    if job.is_stuck_without_pod()
        && let Some(event) = latest(client, namespace, &job.uid).await
    {
        job.quote_refusal(&event);
    }
}
