//! Finds the operator, and tells whether it is at work. A resource's status stays as it was when it is not.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Serialize;
use valkey_operator_api::label;
use valkey_operator_contract::timing::{LEADER_LEASE, LEADER_RENEWAL};
use valkey_operator_resources::install;

use crate::session::{Session, explain};

/// A leader renews its Lease at least twice in this time.
const PATIENCE: Duration = LEADER_RENEWAL.saturating_mul(3);
const POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", content = "why")]
pub enum Presence {
    Running,
    Absent(String),
    /// Many users may read nothing outside their own namespace.
    Unknown(String),
}

pub fn selector() -> ListParams {
    ListParams::default().labels(&format!("{}={}", label::NAME, install::NAME))
}

/// Those that watch the session's namespace.
pub async fn deployments(session: &Session) -> Result<Vec<Deployment>> {
    let all = Api::<Deployment>::all(session.client.clone()).list(&selector()).await?;
    Ok(all.into_iter().filter(|deployment| watches(deployment, &session.namespace)).collect())
}

fn watches(deployment: &Deployment, namespace: &str) -> bool {
    let pod = deployment.spec.iter().flat_map(|spec| &spec.template.spec);
    let list = pod
        .flat_map(|pod| &pod.containers)
        .flat_map(|container| container.env.iter().flatten())
        .find(|variable| variable.name == "WATCH_NAMESPACES")
        .and_then(|variable| variable.value.as_deref());
    list.is_none_or(|list| list.is_empty() || list.split(',').any(|it| it.trim() == namespace))
}

pub async fn presence(session: &Session) -> Presence {
    let homes = match deployments(session).await {
        Ok(deployments) => Vec::from_iter(deployments.iter().filter_map(ResourceExt::namespace)),
        // The user may still have been given the Lease to read, in its usual place.
        Err(error) => {
            return match lease(session, install::NAMESPACE).await {
                Ok(Some(presence)) => presence,
                Ok(None) => Presence::Unknown(explain(&error)),
                Err(error) => Presence::Unknown(explain(&error)),
            };
        }
    };
    let mut presence = Presence::Absent(format!("none watches namespace {}", session.namespace));
    for home in homes {
        presence = match lease(session, &home).await {
            Ok(Some(presence)) => presence,
            Ok(None) => Presence::Absent(format!("the one in {home} has never started")),
            Err(error) => Presence::Unknown(explain(&error)),
        };
        if !matches!(presence, Presence::Absent(_)) {
            break;
        }
    }
    presence
}

/// What the Lease in `home` shows, if there is one.
async fn lease(session: &Session, home: &str) -> Result<Option<Presence>> {
    let api = Api::<Lease>::namespaced(session.client.clone(), home);
    let Some(first) = api.get_opt(install::NAME).await? else { return Ok(None) };
    if is_held(&first, Timestamp::now()) {
        return Ok(Some(Presence::Running));
    }
    // This machine's clock may be wrong, or a standby about to take over. Only a Lease that stands still is proof.
    for _ in 0..PATIENCE.div_duration_f32(POLL) as u32 {
        tokio::time::sleep(POLL).await;
        if renewed(&api.get(install::NAME).await?) != renewed(&first) {
            return Ok(Some(Presence::Running));
        }
    }
    let since = renewed(&first).map(|time| format!(" since {time:.0}")).unwrap_or_default();
    Ok(Some(Presence::Absent(format!("the one in {home} has not renewed its Lease{since}"))))
}

fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

fn is_held(lease: &Lease, now: Timestamp) -> bool {
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
    holder.is_some_and(|holder| !holder.is_empty())
        && renewed(lease).is_some_and(|time| now.duration_since(time).unsigned_abs() < LEADER_LEASE)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_lease_is_held_if_it_has_a_holder_and_was_renewed_about_now() {
        let is_held = |holder: Option<&str>, time: &str| {
            let spec = json!({"holderIdentity": holder, "renewTime": format!("2030-01-01T{time}.000000Z")});
            let lease = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            is_held(&lease, "2030-01-01T12:00:00Z".parse().unwrap())
        };
        assert!(is_held(Some("pod"), "11:59:58") && is_held(Some("pod"), "12:00:01"));
        assert!(!is_held(Some("pod"), "11:59:40") && !is_held(Some("pod"), "13:00:00"));
        assert!(!is_held(None, "11:59:58"));
    }

    #[test]
    fn an_operator_watches_the_namespaces_on_its_list_or_else_all() {
        let watches_shop = |list: &str| {
            let container =
                json!({"name": "operator", "env": [{"name": "WATCH_NAMESPACES", "value": list}]});
            let spec = json!({"selector": {}, "template": {"spec": {"containers": [container]}}});
            watches(&from_value(json!({"metadata": {}, "spec": spec})).unwrap(), "shop")
        };
        assert_eq!(["", "a, shop", "shop-test"].map(watches_shop), [true, true, false]);
    }
}
