use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Slot, SlotSet};

/// One change to one node. It is not `non_exhaustive`, so that a program that models or reviews
/// operations cannot overlook a new one.
///
/// ```
/// use valkey_topology::{Operation, SlotSet};
///
/// assert_eq!(Operation::AddSlots(SlotSet::all()).arguments(), ["ADDSLOTSRANGE", "0", "16383"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// Allowed only on a node that knows no other.
    SetEpoch(u64),
    /// Take an epoch above every known one, without asking.
    BumpEpoch,
    AddSlots(SlotSet),
    /// Forget who owns these slots. Other nodes are not told.
    DropSlots(SlotSet),
    Meet {
        ip: IpAddr,
        port: u16,
        bus_port: u16,
    },
    /// Follow this primary. The node's own data is replaced.
    Replicate(NodeId),
    /// Become primary in place of the one that the node follows.
    Failover(Failover),
    Forget(NodeId),
    /// Queue an atomic migration of the node's own slots. It may still fail: see [`Migration`](crate::Migration).
    Migrate {
        slots: SlotSet,
        to: NodeId,
    },
    /// Give up every atomic migration from this node. The slots stay.
    CancelMigrations,
    /// Drop the marker of a key-by-key migration that has no other end.
    Stabilize(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failover {
    /// The primary pauses until the replica has caught up, so nothing is lost.
    Coordinated,
    /// Without the primary, by a vote of the others.
    Force,
    /// Without asking anyone. Safe only when the primary is dead or fenced.
    Takeover,
}

impl Operation {
    /// The arguments that follow `CLUSTER`.
    pub fn arguments(&self) -> Vec<String> {
        let bounds = |slots: &SlotSet| -> Vec<_> {
            slots.ranges().flat_map(|(first, last)| [first.to_string(), last.to_string()]).collect()
        };
        let (subcommand, rest) = match self {
            Self::SetEpoch(epoch) => ("SET-CONFIG-EPOCH", vec![epoch.to_string()]),
            Self::BumpEpoch => ("BUMPEPOCH", vec![]),
            Self::AddSlots(slots) => ("ADDSLOTSRANGE", bounds(slots)),
            Self::DropSlots(slots) => ("DELSLOTSRANGE", bounds(slots)),
            Self::Meet { ip, port, bus_port } => {
                ("MEET", vec![ip.to_string(), port.to_string(), bus_port.to_string()])
            }
            Self::Replicate(primary) => ("REPLICATE", vec![primary.to_string()]),
            Self::Failover(Failover::Coordinated) => ("FAILOVER", vec![]),
            Self::Failover(Failover::Force) => ("FAILOVER", vec!["FORCE".to_owned()]),
            Self::Failover(Failover::Takeover) => ("FAILOVER", vec!["TAKEOVER".to_owned()]),
            Self::Forget(id) => ("FORGET", vec![id.to_string()]),
            Self::Migrate { slots, to } => (
                "MIGRATESLOTS",
                [
                    vec!["SLOTSRANGE".to_owned()],
                    bounds(slots),
                    vec!["NODE".to_owned(), to.to_string()],
                ]
                .concat(),
            ),
            Self::CancelMigrations => ("CANCELSLOTMIGRATIONS", vec![]),
            Self::Stabilize(slot) => ("SETSLOT", vec![slot.to_string(), "STABLE".to_owned()]),
        };
        [subcommand.to_owned()].into_iter().chain(rest).collect()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CLUSTER {}", self.arguments().join(" "))
    }
}
