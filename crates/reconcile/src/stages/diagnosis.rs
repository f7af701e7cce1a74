//! Says why a cluster is not healthy. These stages take no step.

pub mod health;
pub mod paths;
pub mod pods;
pub mod servers;
