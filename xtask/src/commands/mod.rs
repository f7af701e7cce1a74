//! One module for each task.

pub mod crds;
pub mod demo;
pub mod deploy;
pub mod e2e;
pub mod kubectl;
pub mod sim;
pub mod test;
pub mod undeploy;
