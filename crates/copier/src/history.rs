//! Decides whether a source primary can be followed from where the targets are, must be copied anew, or must not be.

use valkey_operator_wire::Info;
use valkey_topology::{Position, SlotSet};

use crate::checkpoint::{Checkpoint, slots_digest};

/// A target's exact position in the writes of the primary of `slots`, and the database that was selected there.
pub fn exact_position(
    slots: &SlotSet,
    target_slots: &SlotSet,
    checkpoints: &[Checkpoint],
) -> Option<(Position, u64)> {
    let own = checkpoints.iter().find(|it| it.slots == *slots)?;
    let is_usable = own.is_exact && own.target_slots == slots_digest(target_slots);
    Some((own.position.clone().filter(|_| is_usable)?, own.database))
}

/// Whether a server has the data that the source had at `position`.
///
/// A promoted replica counts even if it lacks the last writes, because the source itself has lost those. A server
/// that has restarted from an older file does not: its copy may be hours old, and ours is the better one.
fn continues(server: &Info, position: &Position) -> bool {
    let histories = [Some(server.position()), server.previous_position()];
    let shares_history =
        histories.iter().flatten().any(|it| it.replication_id == position.replication_id);
    let was_replica =
        server.field::<u64>("total_net_repl_input_bytes").is_none_or(|bytes| bytes > 0);
    server.has_reached(position) || (shares_history && was_replica)
}

/// Whether a copy of `primary`, which has `slots`, may replace what the targets have of those.
///
/// `others` are the source's other primaries, and `checkpoints` those of all targets.
pub fn may_replace(
    primary: &Info,
    slots: &SlotSet,
    others: &[Info],
    checkpoints: &[Checkpoint],
) -> bool {
    let mut copied = checkpoints.iter().filter_map(|it| Some((&it.slots, it.position.as_ref()?)));
    // It is the shard that we know, so any further slots were moved to it, perhaps from one that is gone.
    let is_known = copied.clone().any(|(_, position)| continues(primary, position));
    is_known
        || copied.all(|(theirs, position)| {
            !theirs.overlaps(slots) || others.iter().any(|other| continues(other, position))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkpoint(slots: &str, id: &str) -> Checkpoint {
        Checkpoint {
            copy: "c".into(),
            slots: slots.parse().unwrap(),
            target_slots: slots_digest(&SlotSet::all()),
            position: Some(Position { replication_id: id.into(), offset: 100 }),
            database: 3,
            is_exact: true,
        }
    }

    fn server(id: &str, (previous, end): (&str, i64), received: u64) -> Info {
        Info(format!(
            "master_replid:{id}\nmaster_repl_offset:200\nmaster_replid2:{previous}\nsecond_repl_offset:{end}\ntotal_net_repl_input_bytes:{received}"
        ))
    }

    #[test]
    fn only_an_exact_checkpoint_for_the_same_slots_on_both_sides_is_resumed() {
        let (slots, all) = ("0-99".parse().unwrap(), SlotSet::all());
        let resumes = |change: fn(&mut Checkpoint)| {
            let mut found = checkpoint("0-99", "a");
            change(&mut found);
            exact_position(&slots, &all, &[found])
                .map(|(position, database)| (position.offset, database))
        };
        assert_eq!(resumes(|_| ()), Some((100, 3)));
        assert_eq!(resumes(|it| it.is_exact = false), None);
        assert_eq!(resumes(|it| it.position = None), None);
        assert_eq!(resumes(|it| it.slots = "0-98".parse().unwrap()), None);
        assert_eq!(resumes(|it| it.target_slots = "other".into()), None);
    }

    #[test]
    fn a_source_that_has_lost_its_data_replaces_nothing() {
        let none = ("0", -1);
        let copied = [checkpoint("0-99", "a"), checkpoint("100-16383", "b")];
        let cases = [
            ("the same server", server("a", none, 0), "0-99", "b", true),
            ("restarted with every write", server("n", ("a", 101), 0), "0-99", "b", true),
            ("a promoted replica that was behind", server("n", ("a", 50), 9), "0-99", "b", true),
            ("restarted from an older file", server("n", ("a", 50), 0), "0-99", "b", false),
            ("restarted empty", server("n", none, 0), "0-99", "b", false),
            (
                "a new shard, given slots by one that is there",
                server("n", none, 0),
                "0-49",
                "a",
                true,
            ),
            ("given the slots of a shard that is gone", server("b", none, 0), "0-16383", "x", true),
        ];
        for (name, primary, slots, other, expected) in cases {
            let others = [server(other, none, 0)];
            assert_eq!(
                may_replace(&primary, &slots.parse().unwrap(), &others, &copied),
                expected,
                "{name}"
            );
        }
        assert!(may_replace(&server("n", none, 0), &SlotSet::all(), &[], &[]));
    }
}
