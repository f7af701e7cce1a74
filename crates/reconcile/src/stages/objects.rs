//! The Kubernetes objects of a cluster.

pub mod apply;
pub mod credentials;
pub mod external;
pub mod extra_services;
pub mod hibernate;
mod rotation;
pub mod stateful_sets;
