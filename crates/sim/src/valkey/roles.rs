//! In Replication mode: the commands that change a server's role.

use std::net::{IpAddr, SocketAddr};

use valkey_operator_contract::port;
use valkey_topology::{Endpoint, NodeId, RoleChange, SlotSet};

use super::Network;
use super::server::Link;

impl Network {
    /// Starts a server in Replication mode, as a primary or as a replica of nowhere.
    pub fn start_standalone(&mut self, ip: IpAddr, keys: crate::Keys, as_primary: bool) {
        self.start(ip, 0, Some(super::NodesFile::fresh(NodeId::of_address(ip))), keys);
        let server = self.server(ip);
        server.standalone = true;
        server.file.me_mut().slots = SlotSet::all();
        if !as_primary {
            self.point(ip, &Endpoint::nowhere());
        }
    }

    pub fn change_role(&mut self, ip: IpAddr, change: &RoleChange) -> Result<(), &'static str> {
        if self.servers[&ip].is_loading(self.now) {
            return Err(super::commands::LOADING);
        }
        match change {
            RoleChange::Promote => {
                self.server(ip).failover_requests += 1;
                self.promote(ip);
            }
            RoleChange::Follow(source) => self.point(ip, source),
            RoleChange::Switchover(address) => {
                let (old, candidate) = (&self.servers[&ip], address.ip());
                let is_linked = self
                    .servers
                    .get(&candidate)
                    .is_some_and(|candidate| candidate.link == Link::Up { run: old.run });
                if old.follows().is_some() || !is_linked {
                    return Err("that is not a replica of this primary");
                }
                // Otherwise it times out, and nothing has changed.
                if self.reaches(candidate, ip)
                    && self.reaches(ip, candidate)
                    && !self.servers[&candidate].is_loading(self.now)
                {
                    self.copy(candidate);
                    self.promote(candidate);
                    self.point(ip, &Endpoint::from(*address));
                    self.replicate(ip);
                }
            }
            RoleChange::AbortSwitchover => return Err("no failover in progress"),
        }
        Ok(())
    }

    /// `FAILOVER` with `FORCE`: the replica takes over with whatever it has.
    pub fn swap_roles(&mut self, ip: IpAddr, candidate: IpAddr) -> Result<(), &'static str> {
        let old = &self.servers[&ip];
        if old.follows().is_some() || !old.acknowledged.contains_key(&candidate) {
            return Err("that is not a replica of this primary");
        }
        let (history, is_reached) = (old.history, self.reaches(ip, candidate));
        if self
            .servers
            .get(&candidate)
            .is_some_and(|new| is_reached && new.history == history && !new.is_loading(self.now))
        {
            self.promote(candidate);
            self.point(ip, &SocketAddr::new(candidate, port::TLS).into());
            self.replicate(ip);
        }
        Ok(())
    }

    fn promote(&mut self, ip: IpAddr) {
        let history = self.new_id();
        self.promotions += 1;
        let server = self.server(ip);
        if server.file.me_mut().follows.take().is_some() {
            server.file.me_mut().slots = SlotSet::all();
            server.earlier_history = Some(std::mem::replace(&mut server.history, history));
            (server.link, server.last_linked, server.upstream) = (Link::Down, None, None);
        }
    }

    fn point(&mut self, ip: IpAddr, source: &Endpoint) {
        let (now, server) = (self.now, self.server(ip));
        let Some(address) = source.ip().filter(|address| server.upstream != Some(*address)) else {
            return;
        };
        // Valkey counts a link's time down from when it was dropped.
        server.last_linked = server
            .last_linked
            .map(|when| if matches!(server.link, Link::Up { .. }) { now } else { when });
        let me = server.file.me_mut();
        (me.follows, me.slots) = (Some(NodeId::of_address(address)), SlotSet::default());
        (server.link, server.upstream) = (Link::Down, Some(address));
        server.acknowledged.clear();
    }
}
