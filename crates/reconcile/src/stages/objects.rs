//! The Kubernetes objects of a cluster.

pub mod apply;
pub mod credentials;
pub mod external;
pub mod extra_services;
pub mod hibernate;
pub mod rotation;
pub mod stateful_sets;
