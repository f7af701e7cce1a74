//! Pure builders from a `ValkeyCluster` to Kubernetes objects, `valkey.conf` and ACL text.
//!
//! A custom stage may read the [`Blueprint`] and the [`DesiredRevision`] in its snapshot. The rest is public only
//! for the other crates of valkey-operator, and may change in any release.

mod acl;
#[doc(hidden)]
pub mod annotation;
mod autoscalers;
mod blueprint;
#[doc(hidden)]
pub mod certificate;
#[doc(hidden)]
pub mod exporter;
#[doc(hidden)]
pub mod extra_services;
#[doc(hidden)]
pub mod foreign;
#[doc(hidden)]
pub mod install;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod keyring;
mod mesh;
mod metadata;
mod modules;
mod names;
#[doc(hidden)]
pub mod network;
mod node_config;
mod parts;
mod placement;
mod pod;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod protection;
mod quantity;
#[doc(hidden)]
pub mod replicas;
mod revision;
#[doc(hidden)]
pub mod secrets;
mod settings;
mod sizing;
mod staged;
#[doc(hidden)]
pub mod user_metadata;
#[doc(hidden)]
pub mod workload;

pub use blueprint::{Blueprint, DEFAULT_IMAGE, InvalidSpec, OperatorConfig, PodService};
#[doc(hidden)]
pub use metadata::MANAGER;
#[doc(hidden)]
pub use names::connection_secret_name;
#[doc(hidden)]
pub use pod::{
    AGENT_CONTAINER, DATA_VOLUME, DEFAULT_GRACE_SECONDS, PERMISSIONS_CONTAINER, SERVER_CONTAINER,
};
#[doc(hidden)]
pub use quantity::bytes;
pub use revision::DesiredRevision;
#[doc(hidden)]
pub use sizing::Sizing;
