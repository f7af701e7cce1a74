//! The Services of `spec.extraServices`.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::{ExtraService, ServiceTarget, label};

use crate::{Blueprint, InvalidSpec, network};

/// Tells them from the cluster's other Services once the spec no longer names them.
const LABEL: &str = "valkey-operator.rs/extra-service";

/// Absent if that entry is invalid.
pub fn service(blueprint: &Blueprint, index: usize) -> Option<Service> {
    let wanted = blueprint.spec.extra_services.get(index)?;
    let spec = spec(blueprint, wanted).ok()?;
    let mut service = network::service(blueprint, wanted.name.clone(), spec, Some(&wanted.options));
    service.metadata.labels.get_or_insert_default().insert(LABEL.into(), "true".into());
    Some(service)
}

/// Whether this cluster made the Service for an entry that its spec no longer has.
pub fn is_former(blueprint: &Blueprint, service: &Service) -> bool {
    let metadata = &service.metadata;
    let is_named = |wanted: &ExtraService| metadata.name.as_ref() == Some(&wanted.name);
    metadata.owner_references.iter().flatten().any(|owner| owner.uid == blueprint.uid)
        && metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(LABEL))
        && metadata.labels.as_ref().and_then(|it| it.get(label::CLUSTER)) == Some(&blueprint.name)
        && metadata.deletion_timestamp.is_none()
        && !blueprint.spec.extra_services.iter().any(is_named)
}

pub(crate) fn check(blueprint: &Blueprint) -> Result<(), InvalidSpec> {
    blueprint.spec.extra_services.iter().enumerate().try_for_each(|(index, wanted)| {
        let field = format!("spec.extraServices[{index}]");
        spec(blueprint, wanted).map(drop).map_err(|problem| InvalidSpec { field, problem })
    })
}

fn spec(blueprint: &Blueprint, wanted: &ExtraService) -> Result<ServiceSpec, String> {
    if blueprint.reserves_service_name(&wanted.name) {
        return Err(format!("is named {}, like one of the cluster's own Services", wanted.name));
    }
    let mut spec = match wanted.to.unwrap_or_default() {
        ServiceTarget::Primary => network::to_clients(blueprint),
        ServiceTarget::Replicas => network::to_readers(blueprint),
        ServiceTarget::AnyPod => network::to_any_pod(blueprint),
    };
    let ports = spec.ports.get_or_insert_default();
    if let Some((first, number)) = ports.first_mut().zip(wanted.port) {
        first.target_port.get_or_insert(IntOrString::Int(first.port));
        first.port = number.into();
    }
    ports.extend(wanted.sentinel_port.map(network::sentinel_port));
    let mut numbers = BTreeSet::new();
    match ports.iter().find(|port| !numbers.insert(port.port)) {
        Some(port) => Err(format!("would have port {} twice", port.port)),
        None => Ok(spec),
    }
}
