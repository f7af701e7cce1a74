use std::collections::{BTreeMap, BTreeSet};

use super::Move;
use crate::{NodeId, NodeView, OpenSlot, Role, Slot};

/// How to close slots that a key-by-key migration left open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Closing {
    /// Finish the move. Going back could lose keys that were written at the target meanwhile.
    Finish(Move<NodeId>),
    /// The node's marker has no other end, and hides no keys.
    Stabilize(NodeId, Slot),
    /// The node has sent keys to this one, which does not answer. Once it is known to be gone for
    /// good, and has no successor, stabilize the slot.
    Orphaned(NodeId, Slot, NodeId),
}

/// Looks only at primaries: replicas copy their markers.
pub fn close_open_slots(nodes: &[&NodeView]) -> Vec<Closing> {
    let primaries = || nodes.iter().copied().filter(|node| node.myself().role == Role::Primary);
    let markers = || {
        primaries().flat_map(|node| node.myself().open_slots.iter().map(move |open| (node, *open)))
    };
    // After a failover a marker may still name the old primary.
    let leader_of = |id: NodeId| {
        let follows = nodes.iter().find(|node| node.id() == id).and_then(|node| node.follows());
        primaries().find(|node| node.id() == follows.unwrap_or(id))
    };

    let (mut moves, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for slot in markers().map(|(_, open)| open.slot()).collect::<BTreeSet<_>>() {
        let marked = || markers().filter(move |(_, open)| open.slot() == slot);
        let claimants = || primaries().filter(|node| node.myself().slots.contains(slot));
        let Some(owner) = claimants().max_by_key(|node| node.myself().epoch) else { continue };
        let exporter = marked().find_map(|(node, open)| match open {
            OpenSlot::Migrating { to, .. } => Some((node, to)),
            OpenSlot::Importing { .. } => None,
        });
        let importers = marked().filter(|(node, open)| {
            matches!(open, OpenSlot::Importing { .. }) && node.id() != owner.id()
        });
        // Of several, the one that clients are being sent to has the newest keys.
        let importer =
            importers.min_by_key(|(node, _)| exporter.is_none_or(|(_, to)| to != node.id()));
        let mut finish = |from: &NodeView, to: &NodeView| {
            moves.entry((from.id(), to.id())).or_default().push(slot)
        };
        match (exporter, importer) {
            // The target has taken the slot, and the source has yet to hear.
            (Some((source, _)), _)
                if source.id() != owner.id() && source.myself().slots.contains(slot) =>
            {
                finish(source, owner);
            }
            (Some((source, _)), _) if source.id() != owner.id() => {
                others.push(Closing::Stabilize(source.id(), slot))
            }
            (_, Some((target, _))) => finish(owner, target),
            (Some((_, to)), None) => match leader_of(to) {
                Some(target) if target.id() != owner.id() => finish(owner, target),
                Some(_) => others.push(Closing::Stabilize(owner.id(), slot)),
                None => others.push(Closing::Orphaned(owner.id(), slot, to)),
            },
            (None, None) => others.push(Closing::Stabilize(owner.id(), slot)),
        }
    }
    let finish = |((from, to), slots): ((NodeId, NodeId), Vec<Slot>)| {
        Closing::Finish(Move { from, to, slots: slots.into_iter().collect() })
    };
    moves.into_iter().map(finish).chain(others).collect()
}
