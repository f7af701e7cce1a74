//! Passes the client ports between the server and the agent. See [`forwarding`](crate::forwarding).

use crate::config::Values;
use crate::context::Context;
use crate::effect::Request;
use crate::forwarding::Route;

const BIND: &str = "bind";
const LOOPBACK: &str = "127.0.0.1";
/// Valkey's default.
const EVERYWHERE: &str = "* -::*";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listeners {
    Server,
    /// A request to change them has failed.
    Unknown,
    /// The server still has the clients that came before.
    AgentWithOldClients,
    Agent,
}

impl Listeners {
    /// With the settings for a server that is about to start.
    pub fn at_start(context: &Context) -> (Self, Values) {
        match context.may_be_in_service() {
            true => (Self::Agent, bind(LOOPBACK)),
            false => (Self::Server, Values::new()),
        }
    }

    /// Each side listens only once the other has stopped.
    pub fn route(self, context: &mut Context, is_agents_turn: bool, holds: bool) {
        match self {
            Self::AgentWithOldClients | Self::Agent if is_agents_turn && holds => {
                context.route_clients(Route::Hold)
            }
            Self::AgentWithOldClients | Self::Agent if is_agents_turn => context.forward_clients(),
            _ => context.route_clients(Route::Direct),
        }
    }

    /// With what they are once it is done.
    pub fn next(self, is_agents_turn: bool) -> Option<(Request, Self)> {
        match (self, is_agents_turn) {
            (Self::Server, false) | (Self::Agent, true) => None,
            (_, false) => Some((Request::Configure(bind(EVERYWHERE)), Self::Server)),
            (Self::AgentWithOldClients, true) => Some((Request::DisconnectClients, Self::Agent)),
            (_, true) => Some((Request::Configure(bind(LOOPBACK)), Self::AgentWithOldClients)),
        }
    }
}

fn bind(addresses: &str) -> Values {
    Values::from([(BIND, addresses.to_owned())])
}
