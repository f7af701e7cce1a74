//! Annotations on the objects that the operator makes.

/// On a pod template, a Service and the like: a digest of what it was made from.
pub const REVISION: &str = "valkey-operator.rs/revision";
/// On a pod and its template: the text that the agent starts `valkey.conf` with.
pub const SETTINGS: &str = "valkey-operator.rs/settings";
/// On a pod template: the images as they were asked for. Admission webhooks rewrite those of pods.
pub const IMAGE: &str = "valkey-operator.rs/image";
pub const AGENT_IMAGE: &str = "valkey-operator.rs/agent-image";
/// On a pod template: the image to use while the spec names none.
pub const DEFAULT_IMAGE: &str = "valkey-operator.rs/default-image";
/// On a PVC: the class that the spec named when it was made. Kubernetes fills in one that is left out.
pub const CLASS: &str = "valkey-operator.rs/class";
/// On a PVC: its member has left, and it must never be used again.
pub const RETIRED: &str = "valkey-operator.rs/retired";
/// On a StatefulSet: the pod template to go back to, while another is unproven.
pub const FALLBACK: &str = "valkey-operator.rs/fallback";
/// On a StatefulSet: the ordinal that was last added as a spare, whose PVC nobody wants kept.
pub const SPARE: &str = "valkey-operator.rs/spare";
/// On a pod: a restart was requested.
pub const RESTART: &str = "valkey-operator.rs/restart";
/// On a StatefulSet: primaries up to this epoch are being replaced, and get no more write leases.
pub const DEPOSED: &str = "valkey-operator.rs/deposed";
/// In Replication mode, on the client Service and a primary's PVC: who is primary, in which term.
pub const PRIMARY_RECORD: &str = "valkey-operator.rs/lead";
/// On a pod: changing it makes the kubelet refresh the mounted files at once.
pub const CONFIG_REVISION: &str = "valkey-operator.rs/config-revision";
/// On any object: the labels and annotations that it has from the spec.
pub const ADDED_METADATA: &str = "valkey-operator.rs/added-metadata";
/// On a user's Secret: the `endpoint` that a ValkeyBackup may use its keys with.
pub const ENDPOINT: &str = "valkey-operator.rs/endpoint";

/// Argo CD prunes an object that has no owner, and whose `instance` label is the name of an application.
pub(crate) const NOT_ARGO_CDS: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];
