//! `CLUSTER NODES` replies and `nodes.conf` files, which share a format.

use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{NodeId, ParseError, Slot, SlotSet};

/// What one node believes about itself and every node that it knows.
///
/// ```
/// use valkey_topology::{ClusterNodes, Liveness};
///
/// let nodes: ClusterNodes = "\
/// d6cf1190ff75c26a53693b11816d17923fc87ffd 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-8191
/// fd75878a1ff26236eb4e3669a7f171ee09da9a33 10.0.0.2:6379@16379 master,fail - 0 0 2 disconnected 8192-16383
/// ".parse()?;
/// assert_eq!(nodes.myself().slots.len(), 8192);
/// assert!(nodes.peers().all(|peer| peer.liveness == Liveness::Failed));
/// # Ok::<(), valkey_topology::ParseError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterNodes {
    myself: NodeEntry,
    /// Sorted by ID.
    others: Vec<NodeEntry>,
}

/// One line: a node, as the one that was asked sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEntry {
    pub id: NodeId,
    pub address: Address,
    pub role: Role,
    pub liveness: Liveness,
    /// A failed node can be connected, and a connected link may not have answered yet.
    pub connected: bool,
    /// When it last answered, by [`Info::clock_ms`](crate::Info::clock_ms). It is 0 until it has.
    pub answered_ms: u64,
    /// Of two claims to a slot, the one with the higher epoch wins.
    pub epoch: u64,
    pub slots: SlotSet,
    /// Only ever set on a node's own entry.
    pub open_slots: Vec<OpenSlot>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Absent on a node that has met nobody, and on one whose address went to another node.
    pub ip: Option<IpAddr>,
    /// The port of the kind that the asking connection used. It is 0 for a moment while a node joins.
    pub port: u16,
    pub bus_port: u16,
    pub hostname: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Primary,
    /// Of this node, if it is known.
    Replica(Option<NodeId>),
    /// A meeting that has not been answered. The ID is a placeholder.
    Handshake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Liveness {
    Alive,
    /// This node has not heard from it in time.
    Suspected,
    /// Most primaries have not.
    Failed,
}

/// A slot in the middle of a key-by-key migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OpenSlot {
    Migrating { slot: Slot, to: NodeId },
    Importing { slot: Slot, from: NodeId },
}

impl OpenSlot {
    pub fn slot(self) -> Slot {
        match self {
            Self::Migrating { slot, .. } | Self::Importing { slot, .. } => slot,
        }
    }
}

impl ClusterNodes {
    pub fn new(myself: NodeEntry, mut others: Vec<NodeEntry>) -> Self {
        others.sort_by_key(|entry| entry.id);
        Self { myself, others }
    }

    pub fn myself(&self) -> &NodeEntry {
        &self.myself
    }

    /// The other nodes, without unanswered meetings.
    pub fn peers(&self) -> impl Iterator<Item = &NodeEntry> {
        self.others.iter().filter(|entry| entry.role != Role::Handshake)
    }

    /// This node and its peers.
    pub fn all(&self) -> impl Iterator<Item = &NodeEntry> {
        [&self.myself].into_iter().chain(self.peers())
    }

    pub fn get(&self, id: NodeId) -> Option<&NodeEntry> {
        let other = || {
            self.others
                .binary_search_by_key(&id, |entry| entry.id)
                .ok()
                .map(|index| &self.others[index])
        };
        if id == self.myself.id { Some(&self.myself) } else { other() }
    }

    /// Whether a meeting with this address is under way.
    pub fn is_meeting(&self, ip: IpAddr) -> bool {
        self.meetings().any(|address| address.ip == Some(ip))
    }

    /// The addresses that have yet to answer a meeting.
    pub(crate) fn meetings(&self) -> impl Iterator<Item = &Address> {
        self.others.iter().filter(|entry| entry.role == Role::Handshake).map(|entry| &entry.address)
    }

    /// The peers in this node's own shard.
    pub fn shard_mates(&self) -> impl Iterator<Item = &NodeEntry> {
        let primary = self.myself.follows().unwrap_or(self.myself.id);
        self.peers().filter(move |entry| entry.id == primary || entry.follows() == Some(primary))
    }

    /// The primaries that own slots, which are the nodes that vote.
    pub fn owners(&self) -> impl Iterator<Item = &NodeEntry> {
        self.all().filter(|entry| entry.role == Role::Primary && !entry.slots.is_empty())
    }

    /// Whether every slot has an owner that this node knows of.
    pub fn covers_all_slots(&self) -> bool {
        self.owners().map(|owner| owner.slots.len()).sum::<usize>() >= usize::from(Slot::COUNT)
    }
}

impl NodeEntry {
    /// Also true of a primary that is importing its first slot key by key: it has the only copy of those keys.
    pub fn owns_slots(&self) -> bool {
        let is_importing = |open: &OpenSlot| matches!(open, OpenSlot::Importing { .. });
        self.role == Role::Primary
            && (!self.slots.is_empty() || self.open_slots.iter().any(is_importing))
    }

    /// Whether it has stopped answering, or another node now answers at its address.
    pub fn is_failing(&self) -> bool {
        self.liveness != Liveness::Alive || self.address.ip.is_none()
    }

    /// The primary that this node replicates.
    pub fn follows(&self) -> Option<NodeId> {
        match self.role {
            Role::Replica(primary) => primary,
            Role::Primary | Role::Handshake => None,
        }
    }
}

impl FromStr for ClusterNodes {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (mut myself, mut others) = (None, Vec::new());
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with("vars ")) {
            match parse_line(line)? {
                (entry, false) => others.push(entry),
                (entry, true) if myself.is_none() => myself = Some(entry),
                (_, true) => return Err(ParseError::new("only one line flagged myself", line)),
            }
        }
        Ok(Self::new(myself.ok_or_else(|| ParseError::new("a line flagged myself", text))?, others))
    }
}

/// Also says whether the line is the node's own.
fn parse_line(line: &str) -> Result<(NodeEntry, bool), ParseError> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [id, address, flags, primary, _ping, pong, epoch, link, slots @ ..] = &words[..] else {
        return Err(ParseError::new("a node line of at least eight fields", line));
    };
    let has = |wanted: &str| flags.split(',').any(|flag| flag == wanted);
    let role = if has("handshake") {
        Role::Handshake
    } else if has("slave") {
        Role::Replica(Some(*primary).filter(|primary| *primary != "-").map(str::parse).transpose()?)
    } else {
        Role::Primary
    };
    let liveness = match (has("fail"), has("fail?")) {
        (true, _) => Liveness::Failed,
        (false, true) => Liveness::Suspected,
        (false, false) => Liveness::Alive,
    };
    let (open, owned): (Vec<&str>, Vec<&str>) =
        slots.iter().partition(|word| word.starts_with('['));
    let entry = NodeEntry {
        id: id.parse()?,
        address: parse_address(address)
            .ok_or_else(|| ParseError::new("an address such as 10.0.0.1:6379@16379", address))?,
        role,
        liveness,
        connected: *link == "connected",
        answered_ms: pong.parse().map_err(|_| ParseError::new("a time", pong))?,
        epoch: epoch.parse().map_err(|_| ParseError::new("an epoch", epoch))?,
        slots: owned.join(" ").parse()?,
        open_slots: open.into_iter().map(parse_open_slot).collect::<Result<_, _>>()?,
    };
    Ok((entry, has("myself")))
}

fn parse_address(text: &str) -> Option<Address> {
    let mut fields = text.split(',');
    let (endpoint, bus_port) = fields.next()?.split_once('@')?;
    // IPv6 addresses have no brackets here.
    let (ip, port) = endpoint.rsplit_once(':')?;
    Some(Address {
        ip: if ip.is_empty() { None } else { Some(ip.parse().ok()?) },
        port: port.parse().ok()?,
        bus_port: bus_port.parse().ok()?,
        hostname: fields.next().filter(|name| !name.is_empty()).map(str::to_owned),
    })
}

fn parse_open_slot(word: &str) -> Result<OpenSlot, ParseError> {
    let inner = word.trim_matches(['[', ']']);
    match (inner.split_once("->-"), inner.split_once("-<-")) {
        (Some((slot, to)), _) => Ok(OpenSlot::Migrating { slot: slot.parse()?, to: to.parse()? }),
        (_, Some((slot, from))) => {
            Ok(OpenSlot::Importing { slot: slot.parse()?, from: from.parse()? })
        }
        _ => Err(ParseError::new("a migration marker", word)),
    }
}
