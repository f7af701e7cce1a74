//! One module for each task.

pub mod bench;
pub mod crds;
pub mod demo;
pub mod deploy;
mod deploy_files;
pub mod e2e;
pub mod kubectl;
pub mod sim;
pub mod soak;
pub mod test;
pub mod undeploy;
