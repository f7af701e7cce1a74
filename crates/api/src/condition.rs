//! Condition types. `Ready`, `Reconciling` and `Stalled` follow kstatus.

/// Writes work on every shard, every replica is in sync, and the spec is in force.
pub const READY: &str = "Ready";
/// Writes work on every shard.
pub const AVAILABLE: &str = "Available";
/// Present while work is under way that needs no help.
pub const RECONCILING: &str = "Reconciling";
/// Present while something needs a person.
pub const STALLED: &str = "Stalled";
/// Present while there is something to know that holds nothing up.
pub const WARNING: &str = "Warning";
/// On a backup: all of its files and its manifest are written.
pub const COMPLETE: &str = "Complete";
/// On a backup: it has been given up.
pub const FAILED: &str = "Failed";
