//! What the parts of the state machine share.

use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::timing::STALL_HOLD;
use valkey_operator_contract::{AgentStatus, Phase};

use crate::commands::Commands;
use crate::config::{Config, Now};
use crate::effect::{Effect, Promotion};
use crate::forwarding::Forwarding;
use crate::monitor::NotReady;
use crate::persisted::PersistedState;

pub struct Context {
    pub config: Config,
    pub now: Now,
    pub persisted: PersistedState,
    /// Whether a server in this pod has been primary.
    pub was_primary: bool,
    pub status: AgentStatus,
    pub unready: Option<NotReady>,
    pub commands: Commands,
    pub own_lease_ends: Duration,
    pub forwarding: Forwarding,
    /// Where the server's primary was when it last answered.
    pub follows: Option<IpAddr>,
    /// When the primary's agent last said that its server is stalled, and that the role has passed on.
    pub stall_noticed_at: Option<Duration>,
    pub primary_noticed_at: Option<Duration>,
    pub has_terminated_server: bool,
    pub effects: Vec<Effect>,
}

impl Context {
    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn has_come(&self, time: Duration) -> bool {
        self.now.elapsed >= time
    }

    pub fn since(&self, time: Duration) -> Duration {
        self.now.elapsed.saturating_sub(time)
    }

    /// That of the operator's write lease or of the agent's own, whichever is later.
    pub fn write_lease_ends(&self) -> Duration {
        self.commands.write_lease_ends.max(self.own_lease_ends)
    }

    pub fn hears_stalled_primary(&self) -> bool {
        self.stall_noticed_at.is_some_and(|time| self.since(time) < STALL_HOLD)
    }

    /// Commands about an earlier phase are void, except that a stopping server keeps its write lease.
    pub fn enter(&mut self, phase: Phase, detail: Option<String>) {
        self.status.detail = detail;
        if std::mem::replace(&mut self.status.phase, phase) != phase && phase != Phase::Stopping {
            self.commands = Commands::since(self.now.elapsed);
            (self.own_lease_ends, self.status.stall) = (Duration::ZERO, None);
        }
    }

    pub fn set_unready(&mut self, why: Option<NotReady>) {
        if let (None, Some(why)) = (self.unready, why) {
            tracing::warn!("no longer ready: {why}");
        }
        self.unready = why;
    }

    pub fn set_role_unconfirmed(&mut self, is_unconfirmed: bool) {
        if std::mem::replace(&mut self.persisted.role_unconfirmed, is_unconfirmed) != is_unconfirmed
        {
            self.emit(Effect::SaveState);
        }
    }

    /// The doubt about our own role is saved first, because the request may be this process's last act.
    pub fn promote(&mut self, promotion: Promotion) {
        tracing::info!(replica = %promotion.replica, how = ?promotion.how, "promoting a replica");
        self.set_role_unconfirmed(true);
        self.emit(Effect::Promote(promotion));
    }
}
