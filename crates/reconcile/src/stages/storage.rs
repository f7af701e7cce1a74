//! Volumes, and disks and memory that are running out.

pub mod capacity;
pub mod pvcs;
