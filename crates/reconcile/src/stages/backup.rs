//! Scheduled backups, and the restore of a new cluster.

pub mod restore;
pub mod schedule;
