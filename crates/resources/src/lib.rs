//! Pure builders from a `ValkeyCluster` to Kubernetes objects, `valkey.conf` and ACL text.

mod acl;
mod blueprint;
mod digest;
pub mod install;
pub mod network;
mod placement;
mod pod;
mod quantity;
pub mod secrets;
mod settings;
pub mod workload;

pub use blueprint::{Blueprint, DEFAULT_IMAGE, InvalidSpec, MANAGER, Site};
pub use pod::{AGENT_CONTAINER, PERMISSIONS_CONTAINER, SERVER_CONTAINER};
pub use settings::node_timeout;

/// Annotations on the objects that the operator makes.
pub mod annotation {
    /// On a StatefulSet's pod template: a digest of the spec fields that it was made from.
    pub const REVISION: &str = "valkey-operator.rs/revision";
    /// On a pod template: the text that the agent starts `valkey.conf` with.
    pub const SETTINGS: &str = "valkey-operator.rs/settings";
    /// On a StatefulSet: the image to use while the spec names none.
    pub const DEFAULT_IMAGE: &str = "valkey-operator.rs/default-image";
    /// On a claim: the size and class that the spec asked for when it was made.
    pub const STORAGE: &str = "valkey-operator.rs/storage";
    /// On a StatefulSet: primaries up to this epoch are being replaced, and get no more grants.
    pub const DEPOSED: &str = "valkey-operator.rs/deposed";
    /// On a pod: changing it makes the kubelet refresh the mounted files at once.
    pub const CONFIG_REVISION: &str = "valkey-operator.rs/config-revision";
}
