//! Conventions for calling the API server.

use serde_json::json;
use std::fmt::Debug;
use std::time::Duration;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::ObjectState;
use valkey_operator_resources::Blueprint;

use k8s_openapi::NamespaceResourceScope;
use kube::api::Patch;
use kube::core::DeserializeGuard;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use valkey_operator_api::{ValkeyBackup, ValkeyCluster};

/// The client has no read timeout, and retries for minutes.
const DEADLINE: Duration = Duration::from_secs(10);

/// For the reads of one pass, and for its steps that can wait. Each request takes a connection.
pub const REQUESTS_AT_ONCE: usize = 4;

/// A resource that may fail to parse without failing the list that it came in.
pub type Guarded = DeserializeGuard<ValkeyCluster>;

pub type GuardedBackup = DeserializeGuard<ValkeyBackup>;

pub trait Namespaced:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Namespaced for K where
    K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The object has changed or gone since it was observed, so the next pass plans anew.
    #[error("{0}")]
    Outdated(String),
    #[error("{0}")]
    Failed(String),
}

pub struct Clients {
    pub usual: kube::Client,
    /// It never retries. The usual one takes a refusal by a disruption budget for throttling, and
    /// would hold up the pass while it asks again.
    pub evictor: kube::Client,
}

pub fn clients(usual: kube::Config) -> kube::Result<Clients> {
    let mut once = usual.clone();
    once.default_retry = false;
    Ok(Clients { usual: usual.try_into()?, evictor: once.try_into()? })
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => {
            // A failed `test` of a JSON patch is the one rejection that comes with no cause.
            let failed_test = status.code == 422
                && status.details.as_ref().is_none_or(|details| details.causes.is_empty());
            let is_outdated = matches!(status.code, 404 | 409) || failed_test;
            Err(if is_outdated {
                CallError::Outdated(status.message)
            } else {
                CallError::Failed(status.message)
            })
        }
        Ok(Err(error)) => Err(CallError::Failed(error.to_string())),
        Err(_) => Err(CallError::Failed("the API server did not answer in time".to_owned())),
    }
}

/// A JSON patch that applies only to the object with this UID, and not to a successor of the same name.
pub fn patch_of(
    uid: &str,
    operations: impl IntoIterator<Item = Value>,
) -> Result<Patch<()>, CallError> {
    let operations =
        Value::Array([test("/metadata/uid", uid)].into_iter().chain(operations).collect());
    serde_json::from_value(operations)
        .map(Patch::Json)
        .map_err(|error| CallError::Failed(error.to_string()))
}

pub fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

pub fn set(path: &str, value: impl Serialize) -> Value {
    serde_json::json!({"op": "add", "path": path, "value": value})
}

pub fn test(path: &str, value: impl Serialize) -> Value {
    serde_json::json!({"op": "test", "path": path, "value": value})
}

/// For one namespace, or for all.
pub fn scoped<K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
    client: &kube::Client,
    namespace: Option<&str>,
) -> kube::Api<K> {
    namespace.map_or_else(
        || kube::Api::all(client.clone()),
        |namespace| kube::Api::namespaced(client.clone(), namespace),
    )
}

pub fn object_state<K: Namespaced>(
    blueprint: &Blueprint,
    live: Option<&K>,
    wanted: &K,
) -> ObjectState {
    match live.map(|live| (inventory::name_conflict(live.meta(), blueprint), live)) {
        Some((Some(name_conflict), _)) => ObjectState::Conflict(name_conflict),
        Some((None, live)) if is_applied(&json!(live), json!(wanted)) => ObjectState::Current,
        _ => ObjectState::Outdated,
    }
}

/// Kubernetes 1.30 drops a Service's `trafficDistribution` in silence, so applying it again would
/// never end. The revision in the annotations still shows whether it has been offered.
fn is_applied(live: &Value, mut wanted: Value) -> bool {
    const GATED: &str = "trafficDistribution";
    if live["spec"][GATED].is_null()
        && let Some(Value::Object(spec)) = wanted.get_mut("spec")
    {
        spec.remove(GATED);
    }
    inventory::covers(live, &wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_the_api_server_drops_is_not_applied_for_ever() {
        let wanted = json!({"spec": {"type": "ClusterIP", "trafficDistribution": "PreferClose"}});
        let is_current = |spec| is_applied(&json!({"spec": spec}), wanted.clone());
        assert!(is_current(json!({"type": "ClusterIP"})));
        assert!(!is_current(json!({"type": "NodePort"})));
        assert!(!is_current(json!({"type": "ClusterIP", "trafficDistribution": "PreferSameNode"})));
    }
}
