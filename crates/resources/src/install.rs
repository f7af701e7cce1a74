//! The objects that run the operator itself, and the rights that it needs.

use k8s_openapi::Resource;
use serde_json::{Value, json};
use valkey_operator_api::{GROUP, label};
use valkey_operator_compat::Kind;

use crate::foreign::{Certificate, PodMonitor};
use crate::protection;

pub const NAME: &str = "valkey-operator";
pub const NAMESPACE: &str = "valkey-system";
pub const IMAGE: &str = concat!("valkey-operator:", env!("CARGO_PKG_VERSION"));
pub const HEALTH_PORT: u16 = 8081;
pub const METRICS_PORT: u16 = 8080;

/// One of the two things that the operator's binary can run as. Its name is that of all of its objects.
pub struct Program {
    pub name: &'static str,
    is_compat: bool,
}

pub const OPERATOR: Program = Program { name: NAME, is_compat: false };
pub const COMPAT: Program = Program { name: Kind::MANAGER, is_compat: true };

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
    only: Option<Object>,
}

#[derive(Clone, Copy, Debug)]
enum Object {
    DefinitionOf(Kind),
    Named(&'static str),
}

impl Right {
    /// The one object that it is limited to.
    pub fn name(&self) -> Option<String> {
        self.only.map(|object| match object {
            Object::DefinitionOf(kind) => kind.crd_name(),
            Object::Named(name) => name.to_owned(),
        })
    }
}

const fn watched(
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
) -> Right {
    Right { reach: Reach::WatchedNamespaces, group, resource, verbs, only: None }
}

const fn cluster_wide(right: Right, only: Option<Object>) -> Right {
    Right { reach: Reach::Cluster, only, ..right }
}

const fn definitions(verbs: &'static [&'static str], only: Option<Object>) -> Right {
    cluster_wide(watched("apiextensions.k8s.io", "customresourcedefinitions", verbs), only)
}

const ADMISSION: &str = "admissionregistration.k8s.io";

const fn admission_policy(name: &'static str) -> Right {
    let right = watched(ADMISSION, "validatingadmissionpolicies", &["create", "patch"]);
    cluster_wide(right, Some(Object::Named(name)))
}

const LEASES: Right = Right {
    reach: Reach::OwnNamespace,
    ..watched("coordination.k8s.io", "leases", &["get", "create", "update"])
};

/// `delete` is also what Kubernetes demands for setting an owner on an object restored without one.
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

const RIGHTS: &[Right] = &[
    watched(GROUP, "valkeyclusters", &["list", "watch", "patch"]),
    watched(GROUP, "valkeyclusters/status", &["patch"]),
    watched(GROUP, "valkeybackups", &["list", "watch", "create", "delete"]),
    watched(GROUP, "valkeybackups/status", &["patch"]),
    watched(GROUP, "valkeyreplicas", MANAGE),
    watched(GROUP, "valkeyreplicas/status", &["patch"]),
    watched("apps", "statefulsets", MANAGE),
    watched("policy", "poddisruptionbudgets", MANAGE),
    watched("", "services", MANAGE),
    watched("", "secrets", MANAGE),
    // `create` is for dry runs, which show what a namespace admits.
    watched("", "pods", &["list", "watch", "create", "patch", "delete"]),
    watched("", "pods/eviction", &["create"]),
    watched("", "persistentvolumeclaims", &["list", "watch", "patch", "delete"]),
    watched("", "events", &["list"]),
    watched("events.k8s.io", "events", &["create", "patch"]),
    watched("networking.k8s.io", "networkpolicies", MANAGE),
    watched("batch", "jobs", &["get", "list", "watch", "create", "delete"]),
    watched(Certificate::GROUP, Certificate::URL_PATH_SEGMENT, MANAGE),
    watched(PodMonitor::GROUP, PodMonitor::URL_PATH_SEGMENT, MANAGE),
    watched("", "limitranges", &["list"]),
    cluster_wide(watched("", "nodes", &["list", "watch"]), None),
    cluster_wide(watched("", "namespaces", &["get"]), None),
    definitions(&["get"], None),
    admission_policy(protection::OF_CLUSTERS),
    admission_policy(protection::OF_DEFINITIONS),
    // With no `patch` or `delete`, which would let the operator turn other policies off.
    cluster_wide(watched(ADMISSION, "validatingadmissionpolicybindings", &["get", "create"]), None),
    // Kubernetes demands it of whoever writes a policy that reads this kind. No object has that name.
    cluster_wide(watched(GROUP, "valkeyclusters", &["get"]), Some(Object::Named("*"))),
    LEASES,
];

const COMPAT_RIGHTS: &[Right] = &[
    watched(GROUP, "valkeyclusters", &["get", "list", "watch", "create", "patch"]),
    watched("", "services", &["list", "watch", "create", "patch", "delete"]),
    watched("", "persistentvolumeclaims", &["get"]),
    watched("apps", "statefulsets", &["list"]),
    watched("events.k8s.io", "events", &["create", "patch"]),
    watched("hyperspike.io", "valkeys/status", &["patch"]),
    watched("valkey.io", "valkeyclusters/status", &["patch"]),
    watched("redisoperator.k8s.io", "redisclusters/status", &["patch"]),
    // Its own CRD has no status subresource.
    watched("redisoperator.k8s.io", "redisclusters", &["patch"]),
    definitions(&["create"], None),
    LEASES,
];

/// Everything in deploy/install.yaml but the CRDs, in the order to apply it.
pub fn objects() -> Vec<Value> {
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
    });
    [vec![namespace], OPERATOR.objects()].concat()
}

impl Program {
    /// The install grants exactly these, and the program checks them when it starts.
    pub fn rights(&self) -> Vec<Right> {
        let of_kind = |&kind: &Kind| {
            [
                watched(kind.group(), kind.plural(), &["list", "watch"]),
                definitions(&["get", "list", "watch", "patch"], Some(Object::DefinitionOf(kind))),
            ]
        };
        if self.is_compat {
            COMPAT_RIGHTS.iter().copied().chain(Kind::ALL.iter().flat_map(of_kind)).collect()
        } else {
            RIGHTS.to_vec()
        }
    }

    /// Those with this reach, as a Role has them.
    pub fn rules(&self, reach: Reach) -> Vec<Value> {
        let rule = |right: Right| {
            let mut rule = json!({"apiGroups": [right.group], "resources": [right.resource], "verbs": right.verbs});
            right.name().into_iter().for_each(|name| rule["resourceNames"] = json!([name]));
            rule
        };
        self.rights().into_iter().filter(|right| right.reach == reach).map(rule).collect()
    }

    pub fn objects(&self) -> Vec<Value> {
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self.metadata(true)});
        let everywhere =
            [self.rules(Reach::WatchedNamespaces), self.rules(Reach::Cluster)].concat();
        [account]
            .into_iter()
            .chain(self.role(false, everywhere))
            .chain(self.role(true, self.rules(Reach::OwnNamespace)))
            .chain([deployment(self)])
            .chain((!self.is_compat).then(|| self.disruption_budget()))
            .collect()
    }

    /// A drain is when primaries need it most, so one of its pods must stay.
    fn disruption_budget(&self) -> Value {
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": self.metadata(true),
            "spec": {
                "maxUnavailable": 1,
                "selector": {"matchLabels": {label::NAME: self.name}},
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        })
    }

    fn metadata(&self, namespaced: bool) -> Value {
        let mut metadata = json!({"name": self.name, "labels": {label::NAME: self.name}});
        if namespaced {
            metadata["namespace"] = NAMESPACE.into();
        }
        metadata
    }

    fn role(&self, namespaced: bool, rules: Vec<Value>) -> [Value; 2] {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let kind = if namespaced { "Role" } else { "ClusterRole" };
        [
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": self.metadata(namespaced), "rules": rules}),
            json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": format!("{kind}Binding"),
                "metadata": self.metadata(namespaced),
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": self.name},
                "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": NAMESPACE}],
            }),
        ]
    }
}

fn deployment(program: &Program) -> Value {
    let labels = json!({label::NAME: program.name});
    let from_pod = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mut container = json!({
        "name": "operator",
        "image": IMAGE,
        "env": [
            {"name": "AGENT_IMAGE", "value": IMAGE},
            from_pod("POD_NAME", "metadata.name"),
            from_pod("POD_NAMESPACE", "metadata.namespace"),
            // With a heap for each thread, glibc cannot reuse what another thread has freed.
            {"name": "MALLOC_ARENA_MAX", "value": "1"},
        ],
        "ports": [{"name": "health", "containerPort": HEALTH_PORT}],
        "livenessProbe": {"httpGet": {"path": "/livez", "port": "health"}, "timeoutSeconds": 5},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "health"}, "periodSeconds": 2, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    match program.is_compat {
        true => container["args"] = json!(["--compat"]),
        false => {
            container["ports"] =
                json!([container["ports"][0], {"name": "metrics", "containerPort": METRICS_PORT}])
        }
    }
    let apart =
        json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": program.metadata(true),
        "spec": {
            // One stands by, because the node that fails may be the operator's own.
            "replicas": if program.is_compat { 1 } else { 2 },
            "selector": {"matchLabels": labels},
            // An old pod leaves first, so that its replacement is not pushed onto its sibling's node.
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": program.name,
                    // A Service named `metrics` would set METRICS_PORT to its URL.
                    "enableServiceLinks": false,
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
