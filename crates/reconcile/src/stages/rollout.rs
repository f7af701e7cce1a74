//! Brings a change of the spec to the pods.

pub mod rolling_update;
pub mod settings;
pub mod templates;
