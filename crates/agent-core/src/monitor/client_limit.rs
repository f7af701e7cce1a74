//! Notices that `maxclients` is used up, and lets the operator and replicas in regardless.

use std::time::Duration;

use valkey_topology::Clients;

use crate::config::Values;
use crate::context::Context;
use crate::effect::Request;

const MAX_CLIENTS: &str = "maxclients";
/// Clients that are waiting take their share of this, and are disconnected afterwards.
const ROOM: u64 = 1000;
/// A replica dials once a second.
const ROOM_TIME: Duration = Duration::from_secs(2);
/// Short connections keep a server just at its limit, and status must not flicker.
const REMEMBERED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ClientLimit {
    rejected: Option<u64>,
    /// The limit, and when it was last used up.
    exhausted: Option<(u64, Duration)>,
    /// The usual limit, the raised one, and when it was raised.
    raised: Option<(u64, u64, Duration)>,
}

impl ClientLimit {
    pub fn observe(&mut self, context: &mut Context, clients: Clients) -> Vec<Request> {
        let now = context.now.elapsed;
        let set_limit =
            |limit: u64| Request::Configure(Values::from([(MAX_CLIENTS, limit.to_string())]));
        let wants_room = std::mem::take(&mut context.commands.wants_room);
        let has_rejected =
            self.rejected.replace(clients.rejected).is_some_and(|before| clients.rejected > before);
        // It has been put back, or the settings have changed meanwhile.
        self.raised.take_if(|(_, raised, _)| *raised != clients.limit);
        if let Some((usual, _, since)) = self.raised {
            let is_over = context.since(since) >= ROOM_TIME;
            return if is_over {
                vec![set_limit(usual), Request::DisconnectNewcomers(context.since(since))]
            } else {
                Vec::new()
            };
        }

        self.exhausted
            .take_if(|(limit, seen)| *limit != clients.limit || context.since(*seen) > REMEMBERED);
        if clients.is_at_limit() || (has_rejected && clients.connections >= clients.limit / 2) {
            self.exhausted = Some((clients.limit, now));
        }
        context.status.exhausted_client_limit = self.exhausted.map(|(limit, _)| limit);
        if !wants_room || self.exhausted.is_none() {
            return Vec::new();
        }
        let raised = clients.connections.max(clients.limit) + ROOM;
        self.raised = Some((clients.limit, raised, now));
        vec![set_limit(raised)]
    }
}
