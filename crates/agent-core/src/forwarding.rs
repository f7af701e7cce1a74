//! In Replication mode: where the clients go that the Service still sends to a former primary.
//!
//! Only the operator can move the Service, and each node learns of that in its own time. Until then
//! the server listens on loopback alone, and the agent passes its clients on to the primary.

use std::net::IpAddr;
use std::time::Duration;

use crate::context::Context;
use crate::effect::Effect;

/// An address can pass to a stranger, so it is used only this long after the primary was seen there.
const ADDRESS_VALIDITY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// The server has the client ports.
    #[default]
    Direct,
    /// The agent has them, and new connections wait for another route.
    Hold,
    /// Connections from that address itself go to this pod's server, which the primary's server dials to switch over.
    Forward(IpAddr),
    /// This pod is the successor. Clients are held, because the primary would send them back, and its server is let in as above.
    AwaitPromotion(IpAddr),
}

#[derive(Default)]
pub struct Forwarding {
    /// From when a server in this pod is primary, until the operator says otherwise.
    pub is_in_service: bool,
    /// With when it was last seen.
    primary: Option<(IpAddr, Duration)>,
    route: Route,
}

impl Forwarding {
    pub fn new(was_primary: bool) -> Self {
        Self { is_in_service: was_primary, ..Self::default() }
    }

    pub fn route(&self) -> Route {
        self.route
    }

    pub fn last_primary(&self) -> Option<IpAddr> {
        self.primary.map(|(ip, _)| ip)
    }

    pub fn note_primary(&mut self, ip: IpAddr, now: Duration) {
        self.primary = Some((ip, now));
    }

    pub fn note_own_primary(&mut self) {
        (self.is_in_service, self.primary) = (true, None);
    }
}

impl Context {
    pub fn may_be_in_service(&self) -> bool {
        self.config.hands_over() && self.forwarding.is_in_service
    }

    /// For when no server listens on the client ports.
    pub fn forward_clients(&mut self) {
        let primary =
            self.forwarding.primary.filter(|(_, seen)| self.since(*seen) < ADDRESS_VALIDITY);
        let is_successor = self
            .known_primary()
            .is_some_and(|known| known.successor == Some(self.config.me.ordinal));
        let forward = primary.map_or(Route::Hold, |(ip, _)| {
            if is_successor { Route::AwaitPromotion(ip) } else { Route::Forward(ip) }
        });
        self.route_clients(if self.may_be_in_service() { forward } else { Route::Direct });
    }

    pub fn route_clients(&mut self, route: Route) {
        if std::mem::replace(&mut self.forwarding.route, route) != route {
            tracing::info!(?route, "clients have a new route");
            self.emit(Effect::RouteClients(route));
        }
    }
}
