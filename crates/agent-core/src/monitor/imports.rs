//! Ends the imports of a primary that is being cut off, before a replica can be elected in its place.
//!
//! On hearing that a slot which it imports has left its source, Valkey claims it with a new epoch.
//! A replaced primary would win its whole shard back with that, and erase its successor's writes.
//! The source keeps its own marker, from which the operator takes the move up again.

use valkey_topology::{NodeView, OpenSlot, Slot};

use crate::config::Config;

pub fn to_close(config: &Config, view: &NodeView) -> Vec<Slot> {
    let may_be_replaced = view.follows().is_none() && view.nodes.shard_mates().next().is_some();
    if !may_be_replaced || config.hears_quorum(view) {
        return Vec::new();
    }
    let importing =
        view.myself().open_slots.iter().filter(|open| matches!(open, OpenSlot::Importing { .. }));
    importing.map(|open| open.slot()).collect()
}
