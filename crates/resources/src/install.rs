//! The objects that run the operator itself, and the rights that it needs.

use k8s_openapi::Resource;
use serde_json::{Value, json};
use valkey_operator_api::{GROUP, label};

use crate::foreign::{Certificate, PodMonitor};

pub const NAME: &str = "valkey-operator";
pub const NAMESPACE: &str = "valkey-system";
pub const IMAGE: &str = concat!("valkey-operator:", env!("CARGO_PKG_VERSION"));
pub const HEALTH_PORT: u16 = 8081;

/// Where a right is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Cluster,
    WatchedNamespaces,
    OwnNamespace,
}

#[derive(Clone, Copy, Debug)]
pub struct Right {
    pub reach: Reach,
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
}

const fn watched(
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
) -> Right {
    Right { reach: Reach::WatchedNamespaces, group, resource, verbs }
}

/// `delete` is also what Kubernetes demands for setting an owner on an object restored without one.
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

/// The install grants exactly these, and the operator checks them when it starts.
pub const RIGHTS: &[Right] = &[
    watched(GROUP, "valkeyclusters", &["list", "watch", "patch"]),
    watched(GROUP, "valkeyclusters/status", &["patch"]),
    watched(GROUP, "valkeybackups", &["list", "watch", "create", "delete"]),
    watched(GROUP, "valkeybackups/status", &["patch"]),
    watched("apps", "statefulsets", MANAGE),
    watched("policy", "poddisruptionbudgets", MANAGE),
    watched("", "services", MANAGE),
    watched("", "secrets", MANAGE),
    watched("", "pods", &["list", "watch", "patch", "delete"]),
    watched("", "pods/eviction", &["create"]),
    watched("", "persistentvolumeclaims", &["list", "watch", "patch", "delete"]),
    watched("", "events", &["list"]),
    watched("events.k8s.io", "events", &["create", "patch"]),
    watched("networking.k8s.io", "networkpolicies", MANAGE),
    watched("batch", "jobs", &["get", "list", "watch", "create", "delete"]),
    watched(
        Certificate::GROUP,
        Certificate::URL_PATH_SEGMENT,
        &["get", "create", "patch", "delete"],
    ),
    watched(PodMonitor::GROUP, PodMonitor::URL_PATH_SEGMENT, &["get", "create", "patch", "delete"]),
    Right { reach: Reach::Cluster, group: "", resource: "nodes", verbs: &["list", "watch"] },
    Right {
        reach: Reach::Cluster,
        group: "apiextensions.k8s.io",
        resource: "customresourcedefinitions",
        verbs: &["get"],
    },
    Right {
        reach: Reach::OwnNamespace,
        group: "coordination.k8s.io",
        resource: "leases",
        verbs: &["get", "create", "update"],
    },
];

/// Everything but the CRDs, in the order to apply it.
pub fn objects() -> Vec<Value> {
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
    });
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(true)});
    [namespace, account]
        .into_iter()
        .chain(role(false))
        .chain(role(true))
        .chain([deployment()])
        .collect()
}

fn metadata(namespaced: bool) -> Value {
    let mut metadata = json!({"name": NAME, "labels": {label::NAME: NAME}});
    if namespaced {
        metadata["namespace"] = NAMESPACE.into();
    }
    metadata
}

fn role(namespaced: bool) -> [Value; 2] {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let kind = if namespaced { "Role" } else { "ClusterRole" };
    let rules: Vec<_> = RIGHTS
        .iter()
        .filter(|right| (right.reach == Reach::OwnNamespace) == namespaced)
        .map(|right| json!({"apiGroups": [right.group], "resources": [right.resource], "verbs": right.verbs}))
        .collect();
    [
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata(namespaced), "rules": rules}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata(namespaced),
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
        }),
    ]
}

fn deployment() -> Value {
    let labels = json!({label::NAME: NAME});
    let from_pod = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let container = json!({
        "name": "operator",
        "image": IMAGE,
        "env": [
            {"name": "AGENT_IMAGE", "value": IMAGE},
            from_pod("POD_NAME", "metadata.name"),
            from_pod("POD_NAMESPACE", "metadata.namespace"),
        ],
        "ports": [{"name": "health", "containerPort": HEALTH_PORT}],
        "livenessProbe": {"httpGet": {"path": "/livez", "port": "health"}, "timeoutSeconds": 5},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "health"}, "periodSeconds": 2, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let apart =
        json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(true),
        "spec": {
            // One stands by, because the node that fails may be the operator's own.
            "replicas": 2,
            "selector": {"matchLabels": labels},
            // An old pod leaves first, so that its replacement is not pushed onto its sibling's node.
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": NAME,
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "affinity": {"podAntiAffinity": {
                        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
                    }},
                    "containers": [container],
                },
            },
        },
    })
}
