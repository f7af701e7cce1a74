//! The stages, grouped by subject. `pipeline` has their order.

pub mod autoscaling;
pub mod backup;
pub mod copy;
pub mod diagnosis;
pub mod failover;
mod jobs;
pub mod maintenance;
pub mod membership;
pub mod objects;
pub mod requests;
pub mod rollout;
pub mod storage;
mod verdicts;
