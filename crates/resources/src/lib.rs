//! Pure builders from a `ValkeyCluster` to Kubernetes objects, `valkey.conf` and ACL text.

mod acl;
pub mod annotation;
mod blueprint;
pub mod certificate;
mod edition;
pub mod exporter;
pub mod foreign;
pub mod install;
pub mod job;
pub mod keyring;
mod metadata;
mod names;
pub mod network;
mod placement;
mod pod;
pub mod policy;
mod quantity;
pub mod secrets;
mod settings;
mod staged;
pub mod workload;

pub use acl::rules as acl_rules;
pub use blueprint::{Blueprint, DEFAULT_IMAGE, InvalidSpec, Site};
pub use edition::Edition;
pub use metadata::MANAGER;
pub use names::connection_secret_name;
pub use pod::{AGENT_CONTAINER, DATA_VOLUME, PERMISSIONS_CONTAINER, SERVER_CONTAINER};
pub use quantity::bytes;
pub use settings::node_timeout;
