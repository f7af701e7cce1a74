//! One module for each task.

pub mod bench;
pub mod crds;
pub mod demo;
pub mod deploy;
pub mod e2e;
pub mod image;
pub mod kubectl;
pub mod node;
pub mod sim;
pub mod soak;
pub mod test;
pub mod undeploy;
