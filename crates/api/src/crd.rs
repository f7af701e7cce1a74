use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde_json::json;

use crate::{ValkeyBackup, ValkeyCluster, ValkeyReplicas, condition, reason};

/// Fields of Kubernetes' own types. Their nested descriptions would push the CRD past the size that
/// client-side apply allows, and `kubectl explain pod.spec` has them.
const BORROWED: &[&[&str]] = &[
    &["spec", "resources"],
    &["spec", "metrics", "resources"],
    &["spec", "networkPolicy", "clients"],
    &["spec", "networkPolicy", "scrapers"],
    &["spec", "scheduling", "affinity"],
    &["spec", "scheduling", "tolerations"],
    &["spec", "scheduling", "topologySpreadConstraints"],
    &["spec", "pod", "securityContext"],
    &["spec", "pod", "containers"],
    &["spec", "pod", "containerSecurityContext"],
    &["spec", "pod", "imagePullSecrets"],
    &["spec", "pod", "initContainers"],
    &["spec", "pod", "initResources"],
    &["spec", "pod", "volumeMounts"],
    &["spec", "pod", "volumes"],
    &["spec", "jobs", "securityContext"],
    &["spec", "jobs", "containerSecurityContext"],
    &["spec", "jobs", "resources"],
    &["status", "conditions"],
];

/// Every CustomResourceDefinition, ready to install.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![finish(ValkeyCluster::crd()), finish(ValkeyBackup::crd()), ValkeyReplicas::crd()]
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for root in schemas {
        for path in BORROWED {
            field(root, path).into_iter().flat_map(children).for_each(undescribe);
        }
        // Mode Cluster requires it, which a rule can see only if it has no default.
        field(root, &["spec", "shards"]).into_iter().for_each(|shards| shards.default = None);
        if let Some(status) = field(root, &["status"]) {
            status.default = Some(JSON(unseen_status()));
        }
    }
    crd
}

/// The API server itself supplies this, so a resource has a status even where no operator runs.
fn unseen_status() -> serde_json::Value {
    json!({
        "observedGeneration": 0,
        "conditions": [{
            "type": condition::READY,
            "status": "Unknown",
            "reason": reason::WAITING_FOR_OPERATOR,
            "message": "No operator has seen this resource yet. If this lasts, check that one is running \
                        (kubectl -n valkey-system get pods) and that it watches this namespace.",
            "lastTransitionTime": "1970-01-01T00:00:00Z",
        }],
    })
}

fn field<'a>(root: &'a mut JSONSchemaProps, path: &[&str]) -> Option<&'a mut JSONSchemaProps> {
    path.iter().try_fold(root, |schema, name| schema.properties.as_mut()?.get_mut(*name))
}

fn children(schema: &mut JSONSchemaProps) -> Vec<&mut JSONSchemaProps> {
    let mut children: Vec<_> =
        schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).collect();
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        children.push(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        children.push(value);
    }
    children
}

fn undescribe(schema: &mut JSONSchemaProps) {
    schema.description = None;
    children(schema).into_iter().for_each(undescribe);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limit;

    #[test]
    fn each_crd_fits_the_annotation_of_client_side_apply() {
        for crd in crds() {
            assert!(
                serde_json::to_vec(&crd).unwrap().len() < 160 * 1024,
                "it is getting close to the limit of 256 KiB"
            );
        }
    }

    #[test]
    fn every_field_of_our_own_is_described() {
        fn check(schema: &mut JSONSchemaProps, path: &mut Vec<String>) {
            if BORROWED.iter().any(|borrowed| borrowed == path) {
                return;
            }
            for (name, child) in schema.properties.iter_mut().flatten() {
                path.push(name.clone());
                assert!(child.description.is_some(), "{} has no description", path.join("."));
                check(child, path);
                path.pop();
            }
        }
        let mut root =
            crds()[0].spec.versions[0].schema.clone().unwrap().open_api_v3_schema.unwrap();
        check(&mut root, &mut Vec::new());
    }

    #[test]
    fn no_description_is_from_kubernetes_own_types() {
        let text = serde_json::to_string(&crds()).unwrap();
        for words in ["More info:", "https://kubernetes.io", "lastTransitionTime is"] {
            assert!(!text.contains(words), "add the field that says {words:?} to BORROWED");
        }
    }

    #[test]
    fn the_name_rule_holds_the_stated_limit() {
        let rule = format!("size(self.metadata.name) <= {}", limit::NAME_LENGTH);
        assert!(serde_json::to_string(&crds()).unwrap().contains(&rule));
    }
}
