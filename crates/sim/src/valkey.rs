//! A model of Valkey, with cluster mode on or off. `tests/conformance.rs` holds it against real servers.

mod bus;
mod commands;
mod migration;
mod replication;
mod roles;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use valkey_topology::{NodeId, NodeView, Replica};

pub use migration::Progress;
pub use server::{NodesFile, Server};

use crate::{Keys, Millis, TICK};

pub const NODE_TIMEOUT: Millis = 2000;

/// The running servers, and the links between their addresses.
#[derive(Debug)]
pub struct Network {
    pub now: Millis,
    pub servers: BTreeMap<IpAddr, Server>,
    /// Addresses on the far side of a partition. They reach each other, and nothing else.
    pub cut_off: BTreeSet<IpAddr>,
    /// Addresses that the others cannot connect to, and those that cannot connect to the others.
    pub no_inbound: BTreeSet<IpAddr>,
    pub no_outbound: BTreeSet<IpAddr>,
    /// The chance, in percent, that two nodes exchange gossip in a tick.
    pub gossip_percent: u8,
    /// Keys that have gone to another shard since this was last taken.
    pub moved: Keys,
    /// How many replicas have become primary since this was last taken.
    pub promotions: u64,
    /// Whether any server has stalled, which spares most runs a lookup.
    has_stalls: bool,
    rng: fastrand::Rng,
    names: u64,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            now: 0,
            servers: BTreeMap::new(),
            cut_off: BTreeSet::new(),
            no_inbound: BTreeSet::new(),
            no_outbound: BTreeSet::new(),
            gossip_percent: 100,
            moved: Keys::default(),
            promotions: 0,
            has_stalls: false,
            rng,
            names: 0,
        }
    }

    /// Starts a server from its files. It has replication user `user`, which starts out off.
    pub fn start(&mut self, ip: IpAddr, user: u16, file: Option<NodesFile>, keys: Keys) {
        let file = file.unwrap_or_else(|| NodesFile::fresh(self.new_id()));
        let server = Server::new(ip, user, file, keys, self.new_id(), self.now);
        self.servers.insert(ip, server);
    }

    /// Whether `from` can open a connection to `to`, and get an answer on it.
    pub fn reaches(&self, from: IpAddr, to: IpAddr) -> bool {
        self.connects(from, to) && !self.is_stalled(to)
    }

    /// Likewise, whatever the state of the server there.
    pub fn connects(&self, from: IpAddr, to: IpAddr) -> bool {
        let crosses = |side: &BTreeSet<IpAddr>, inside, outside| {
            side.contains(inside) && !side.contains(outside)
        };
        self.cut_off.contains(&from) == self.cut_off.contains(&to)
            && !crosses(&self.no_inbound, &to, &from)
            && !crosses(&self.no_outbound, &from, &to)
    }

    /// Only a machine that has power tells the other end of a link that it is closed.
    pub fn kill(&mut self, ip: IpAddr, has_power: bool) {
        self.servers.remove(&ip);
        let told: Vec<_> = self
            .servers
            .keys()
            .copied()
            .filter(|other| has_power && self.connects(ip, *other))
            .collect();
        told.into_iter().for_each(|other| _ = self.server(other).acknowledged.remove(&ip));
    }

    pub fn is_stalled(&self, ip: IpAddr) -> bool {
        self.has_stalls && self.servers.get(&ip).is_some_and(Server::is_stalled)
    }

    pub fn stall(&mut self, ip: IpAddr, until: Millis) {
        let (now, server) = (self.now, self.server(ip));
        let (_, began, took_writes) =
            server.stall.unwrap_or((until, now, server.takes_writes(now)));
        (server.stall, self.has_stalls) = (Some((until, began, took_writes)), true);
    }

    /// Returns those that wake up with writes in their sockets, and when their stalls began.
    pub fn wake_stalled(&mut self) -> Vec<(IpAddr, Millis)> {
        let now = self.now;
        let wake = |server: &mut Server| {
            let (_, began, took_writes) = server.stall.take_if(|(until, ..)| *until <= now)?;
            took_writes.then_some((server.ip, began))
        };
        self.servers.values_mut().filter_map(wake).collect()
    }

    pub fn tick(&mut self) {
        self.now += TICK;
        // A server that is loading answers its peers, and runs none of its own timers.
        let active = self
            .servers
            .values()
            .filter(|server| !server.is_stalled() && !server.is_loading(self.now));
        for ip in active.map(|server| server.ip).collect::<Vec<_>>() {
            self.gossip(ip);
            self.elect(ip);
            self.replicate(ip);
            self.drop_closed_links(ip);
            self.run_jobs(ip);
        }
        let now = self.now;
        self.servers
            .values_mut()
            .filter(|server| !server.is_stalled())
            .for_each(|server| server.update_state(now));
    }

    /// What a server says of itself, and of the replicas that it is sending a copy to.
    pub fn view(&self, ip: IpAddr) -> Option<NodeView> {
        let server = self.servers.get(&ip)?;
        let mut view = server.view(self.now);
        let syncing = self.servers.values().filter(
            |other| matches!(other.link, server::Link::Syncing { run, .. } if run == server.run),
        );
        for other in syncing {
            view.info.syncing_replicas += 1;
            view.info.replicas.retain(|replica| replica.ip != other.ip);
            view.info.replicas.push(Replica {
                ip: other.ip,
                online: false,
                offset: 0,
                lag_seconds: 0,
            });
        }
        Some(view)
    }

    /// Real IDs are random, and their order settles epoch collisions.
    fn new_id(&mut self) -> NodeId {
        self.names += 1;
        let digits = format!("{:04x}{:04x}{:032x}", self.rng.u16(..), self.names, 0);
        digits.parse().expect("forty digits")
    }

    pub fn server(&mut self, ip: IpAddr) -> &mut Server {
        self.servers.get_mut(&ip).expect("a running server")
    }

    /// The server that `from` gets when it dials `to`.
    fn dial(&self, from: IpAddr, to: Option<IpAddr>) -> Option<&Server> {
        self.servers.get(&to?).filter(|server| server.ip != from && self.reaches(from, server.ip))
    }
}
