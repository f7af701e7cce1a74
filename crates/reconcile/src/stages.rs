//! The stages, grouped by subject. `pipeline` has their order.

pub mod backup;
pub mod copy;
pub mod diagnosis;
pub mod failover;
mod jobs;
pub mod membership;
pub mod objects;
pub mod requests;
pub mod rollout;
pub mod storage;
mod verdicts;
