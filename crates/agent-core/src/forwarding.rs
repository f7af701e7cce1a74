//! In Replication mode: where the clients go that the Service still sends to a former primary.
//!
//! Only the operator can move the Service, and each node learns of that in its own time. Until then
//! the server listens on loopback alone, and the agent passes its clients on to the primary.

use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::timing::{SERVICE_LAG, WATCH_BACKOFF};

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
    /// When another member was first seen as primary.
    began: Option<Duration>,
    /// Present once the operator has said that the Service has moved.
    ends: Option<Duration>,
}

impl Forwarding {
    pub fn new(was_primary: bool) -> Self {
        Self { is_in_service: was_primary, ..Self::default() }
    }

    pub fn last_primary(&self) -> Option<IpAddr> {
        self.primary.map(|(ip, _)| ip)
    }

    pub fn note_primary(&mut self, ip: IpAddr, now: Duration) {
        self.primary = Some((ip, now));
        self.began.get_or_insert(now);
    }

    /// Where that took long, the API server may have been away, and kube-proxy not be watching it again yet.
    pub fn note_service_moved(&mut self, now: Duration) {
        let overdue =
            self.began.map_or(Duration::ZERO, |began| now.saturating_sub(began + 2 * SERVICE_LAG));
        self.ends.get_or_insert(now + overdue.min(WATCH_BACKOFF));
        self.expire(now);
    }

    pub fn expire(&mut self, now: Duration) {
        self.is_in_service &= self.ends.is_none_or(|ends| now < ends);
    }

    /// Whether it goes on until the operator says that the Service has moved.
    pub fn awaits_operator(&self) -> bool {
        self.route != Route::Direct && self.ends.is_none()
    }

    pub fn note_own_primary(&mut self) {
        *self = Self { is_in_service: true, route: self.route, ..Self::default() };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::ip;

    /// For how many seconds it goes on, if the operator's word comes this long after the hand-over.
    fn seconds_after(word_at: u64) -> usize {
        let mut forwarding = Forwarding::new(true);
        forwarding.note_primary(ip(2), Duration::ZERO);
        forwarding.note_service_moved(Duration::from_secs(word_at));
        let goes_on = |second: &u64| {
            forwarding.expire(Duration::from_secs(*second));
            forwarding.is_in_service
        };
        (word_at..).take_while(goes_on).count()
    }

    #[test]
    fn forwarding_outlasts_kube_proxys_backoff_after_an_outage() {
        assert_eq!([16, 50, 600].map(seconds_after), [0, 20, 60]);
    }
}
