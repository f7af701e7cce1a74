//! Scheduled backups, restores and drills.

pub mod drill;
pub mod in_place;
pub mod restore;
pub mod schedule;
