//! Gives each shard its primary, and leads replicas and clients to it.

pub mod balance;
pub mod bootstrap;
pub mod follow;
pub mod primary_record;
pub mod promote;
pub mod routing;
pub mod switchover;
pub mod write_lease;
