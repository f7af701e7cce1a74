//! What the Sentinel endpoints say.

use std::net::IpAddr;

use crate::world::World;

impl World {
    /// Whether a client that they send anywhere would reach one server, while another takes the writes.
    pub(super) fn names_former_primary(&mut self) -> bool {
        if self.blueprint.spec.sentinel.is_none() {
            return false;
        }
        let (named, now) = (self.named_primaries(), self.now());
        let is_former = |ip: IpAddr| {
            let mut writers =
                self.network.servers.values().filter(|server| server.takes_writes(now));
            // Two writers are judged apart.
            matches!((writers.next(), writers.next()), (Some(writer), None) if writer.ip != ip)
        };
        named.into_iter().filter_map(|ip| self.server_behind(ip, 3)).any(is_former)
    }
}
