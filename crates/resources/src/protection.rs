//! The admission policies that refuse a deletion which would take a database with it.
//!
//! The operator creates them, and the CRD owns them. In the installed manifests, they would be
//! deleted or pruned together with what they protect.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use valkey_operator_api::{GROUP, label};
use valkey_operator_compat::Kind;

use crate::MANAGER;

/// The names of the policies.
pub const OF_CLUSTERS: &str = "deletion-protection.valkey-operator.rs";
pub const OF_DEFINITIONS: &str = "crds-in-use.valkey-operator.rs";

/// Carries out `spec.deletionProtection`. A namespace that is being deleted would otherwise never go.
pub fn of_clusters(owner: &OwnerReference) -> Value {
    let spec = json!({
        "matchConstraints": {"resourceRules": [deletions(GROUP, "valkeyclusters", &[])]},
        "validations": [{
            "expression": "!has(oldObject.spec.deletionProtection) || !oldObject.spec.deletionProtection \
                || has(namespaceObject.metadata.deletionTimestamp)",
            "messageExpression": "'ValkeyCluster ' + oldObject.metadata.name \
                + ' has spec.deletionProtection. To delete it, first set that to false.'",
            "reason": "Forbidden",
        }],
    });
    object("ValidatingAdmissionPolicy", OF_CLUSTERS, owner, &spec)
}

pub fn binding_of_clusters(owner: &OwnerReference) -> Value {
    let spec = json!({"policyName": OF_CLUSTERS, "validationActions": ["Deny"]});
    object("ValidatingAdmissionPolicyBinding", OF_CLUSTERS, owner, &spec)
}

/// Keeps what an uninstall removes and a cluster depends on: our CRDs, the CRD of another
/// operator's resource that owns it, and the operator's namespace if the cluster is in that.
pub fn of_definitions(owner: &OwnerReference, operator_namespace: &str) -> Value {
    let ours = ["valkeyclusters", "valkeybackups", "valkeyreplicas"]
        .map(|plural| format!("{plural}.{GROUP}"));
    let definitions =
        Vec::from_iter(ours.into_iter().chain(Kind::ALL.iter().map(|kind| kind.crd_name())));
    let is_needed = format!(
        "request.resource.resource == 'namespaces' ? params.metadata.namespace == oldObject.metadata.name \
         : oldObject.spec.group == '{GROUP}' || (has(params.metadata.ownerReferences) \
         && params.metadata.ownerReferences.exists(owner, owner.apiVersion.startsWith(oldObject.spec.group + '/')))"
    );
    let spec = json!({
        "paramKind": {"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "ValkeyCluster"},
        "matchConstraints": {"resourceRules": [
            deletions("apiextensions.k8s.io", "customresourcedefinitions", &definitions),
            deletions("", "namespaces", &[operator_namespace.to_owned()]),
        ]},
        "validations": [{
            "expression": format!("!({is_needed})"),
            "messageExpression": "'ValkeyCluster ' + params.metadata.namespace + '/' + params.metadata.name \
                + ' still needs it. To uninstall, first delete every cluster that `kubectl get vkc -A` lists. \
                To keep them, apply the manifests of the operator again.'",
            "reason": "Forbidden",
        }],
    });
    object("ValidatingAdmissionPolicy", OF_DEFINITIONS, owner, &spec)
}

/// A binding can look into only one namespace, which owns it.
pub fn binding_of_definitions(namespace: &OwnerReference) -> Value {
    let spec = json!({
        "policyName": OF_DEFINITIONS,
        "paramRef": {"namespace": namespace.name, "selector": {}, "parameterNotFoundAction": "Allow"},
        "validationActions": ["Deny"],
    });
    let name = format!("{}.{OF_DEFINITIONS}", namespace.name);
    object("ValidatingAdmissionPolicyBinding", &name, namespace, &spec)
}

fn deletions(group: &str, resource: &str, names: &[String]) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": [resource],
        "resourceNames": names,
        "operations": ["DELETE"],
    })
}

fn object(kind: &str, name: &str, owner: &OwnerReference, spec: &Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name, "labels": {label::MANAGED_BY: MANAGER}, "ownerReferences": [owner]},
        "spec": spec,
    })
}
