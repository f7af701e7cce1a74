//! Publishes our Kubernetes events, and finds those that say why an object is stuck.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::runtime::events::{self, Recorder};
use kube::{Api, Client};
use tokio::sync::Mutex;
use valkey_operator_reconcile::snapshot::Event;

use crate::kubernetes::{CallError, call};

/// An event that has not had its turn by then is dropped. The log has it too.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Publishes in the background and one at a time, so that events delay no repair.
pub struct Publisher(Arc<Mutex<Recorder>>);

impl Publisher {
    pub fn new(recorder: Recorder) -> Self {
        Self(Arc::new(Mutex::new(recorder)))
    }

    pub fn publish(&self, event: events::Event, about: core::ObjectReference) {
        let recorder = self.0.clone();
        tokio::spawn(async move {
            let outcome = match tokio::time::timeout(LONGEST_WAIT, recorder.lock()).await {
                Ok(recorder) => call(recorder.publish(&event, &about)).await,
                Err(_) => Err(CallError::Failed("too many others are waiting".to_owned())),
            };
            if let Err(CallError::Failed(error)) = outcome {
                tracing::warn!("cannot publish an event: {error}");
            }
        });
    }
}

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
