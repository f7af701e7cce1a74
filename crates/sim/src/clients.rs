//! What applications meet: where the Service leads them, and how long they go without a write.

use std::net::IpAddr;

use serde::Deserialize;
use valkey_operator_agent_core::Route;
use valkey_topology::SlotSet;

use crate::world::World;
use crate::{Millis, TICK};

/// From the first fault to the end of the storm. A scenario can give the most that it allows of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Harm {
    /// The longest time in which some slot took no write.
    pub pause: Millis,
    /// For how long in all a server answered its clients' writes with errors.
    pub errors: Millis,
    /// Acknowledged writes that are gone in the end.
    pub lost: u64,
    /// How often a replica became primary.
    pub promotions: u64,
}

impl Harm {
    pub fn is_within(self, most: Self) -> bool {
        self.pause <= most.pause
            && self.errors <= most.errors
            && self.lost <= most.lost
            && self.promotions <= most.promotions
    }
}

#[derive(Default)]
pub struct Clients {
    pub harm: Harm,
    pause: Millis,
    /// kube-proxy syncs its rules only this often.
    pub proxy_period: Millis,
    /// The pods that those rules lead to.
    endpoints: Vec<u64>,
}

impl World {
    /// In Replication mode. Clients stay connected when the Service moves, until they are sent away.
    pub fn route_clients(&mut self) {
        if self.is_api_up() && self.now().is_multiple_of(self.clients.proxy_period.max(TICK)) {
            let labelled = self.api.pods.values().filter(|pod| pod.routing.is_primary());
            self.clients.endpoints = labelled.map(|pod| pod.uid).collect();
        }
        for ip in self.servers_behind_service().collect::<Vec<_>>() {
            self.network.server(ip).has_clients = true;
        }
    }

    pub fn note_harm(&mut self) {
        self.route_clients();
        let (now, servers) = (self.now(), &self.network.servers);
        let is_reached = |ip| {
            !self.blueprint.is_replication_mode()
                || self.servers_behind_service().any(|end| end == ip)
        };
        let writers =
            servers.values().filter(|server| server.takes_writes(now) && is_reached(server.ip));
        let is_served = writers.map(|server| server.slots()).collect::<SlotSet>() == SlotSet::all();
        let has_errors = servers.values().any(|server| server.refuses_writes(now));

        let clients = &mut self.clients;
        clients.pause = if is_served { 0 } else { clients.pause + TICK };
        clients.harm.pause = clients.harm.pause.max(clients.pause);
        clients.harm.errors += if has_errors { TICK } else { 0 };
        clients.harm.promotions += std::mem::take(&mut self.network.promotions);
    }

    pub fn is_behind_service(&self, uid: u64) -> bool {
        self.clients.endpoints.contains(&uid)
    }

    fn servers_behind_service(&self) -> impl Iterator<Item = IpAddr> {
        self.clients
            .endpoints
            .iter()
            .filter_map(|uid| self.server_behind(self.sandboxes.get(uid)?.ip?, 3))
    }

    /// Where a connection to a pod's client port ends, through at most so many agents.
    pub fn server_behind(&self, ip: IpAddr, hops: u8) -> Option<IpAddr> {
        let agent =
            self.sandboxes.values().find(|sandbox| sandbox.ip == Some(ip))?.agent.as_ref()?;
        let server = self.network.servers.get(&ip);
        match agent.route {
            Route::Direct => server.filter(|server| !server.is_on_loopback).map(|_| ip),
            _ if self.now() < agent.stall.end => None,
            Route::Forward(next) if self.network.connects(ip, next) => {
                self.server_behind(next, hops.checked_sub(1)?)
            }
            Route::Forward(_) | Route::AwaitPromotion(_) | Route::Hold => None,
        }
    }
}
