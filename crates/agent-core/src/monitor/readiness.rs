//! Whether the pod is Ready: its node has joined, and holds a full copy.
//!
//! The answer is local on purpose. A replica stays ready when its primary dies, or the best copy would
//! look disposable; and the cluster's state is ignored, or one lost shard would empty every Service.

use std::fmt;
use std::time::Duration;

use valkey_operator_contract::timing::link_down_timeout;
use valkey_topology::{Endpoint, Liveness, NodeView};

use crate::config::Config;
use crate::context::Context;
use crate::effect::Effect;
use crate::peers::{PeerReply, sibling};

/// A link that holds this long ends a series of sync attempts.
const STABLE_LINK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotReady {
    NotRunning,
    Hung,
    Loading(u8),
    NotJoined,
    RoleUnconfirmed,
    Syncing,
    CutOff,
}

pub struct Readiness {
    /// When it was last seen not to be cut off from a live primary.
    connected_at: Duration,
    unlinked_at: Duration,
    is_syncing: bool,
    /// In Replication mode there is no bus, so a replica has to ask.
    is_asking_primary: bool,
    is_primary_up: bool,
}

impl Readiness {
    pub fn new(now: Duration) -> Self {
        Self {
            connected_at: now,
            unlinked_at: now,
            is_syncing: false,
            is_asking_primary: false,
            is_primary_up: false,
        }
    }

    pub fn note_primary(&mut self, config: &Config, reply: &PeerReply) {
        let primary = sibling(&config.node.cluster, config.me, reply);
        (self.is_asking_primary, self.is_primary_up) =
            (false, primary.is_some_and(|(_, view)| view.owns_slots()));
    }

    pub fn publish(&mut self, context: &mut Context, view: &NodeView, serves_replicas: bool) {
        if !self.is_cut_off(context, view) {
            self.connected_at = context.now.elapsed;
        }
        self.count_sync_attempts(context, view);
        let time_limit = link_down_timeout(context.config.node_timeout());
        let stays_cut_off = context.since(self.connected_at) > time_limit;
        context.set_unready(why_unready(view, serves_replicas, stays_cut_off));
    }

    fn is_cut_off(&mut self, context: &mut Context, view: &NodeView) -> bool {
        if !(has_lost_live_primary(view) && view.info.standalone && view.info.is_synced_replica()) {
            self.is_primary_up = false;
            return has_lost_live_primary(view);
        }
        let primary = view.info.source.as_ref().filter(|_| !context.config.follows_source(view));
        if let Some(ip) = primary.and_then(Endpoint::ip).filter(|_| !self.is_asking_primary) {
            self.is_asking_primary = true;
            context.emit(Effect::AskPeer(ip));
        }
        self.is_primary_up
    }

    fn count_sync_attempts(&mut self, context: &mut Context, view: &NodeView) {
        let is_syncing = view.info.upstream.is_some_and(|link| link.syncing);
        let has_begun = is_syncing && !self.is_syncing;
        self.is_syncing = is_syncing;
        if view.info.upstream.is_some_and(|link| !link.linked) {
            self.unlinked_at = context.now.elapsed;
        }
        let is_stable = context.since(self.unlinked_at) > STABLE_LINK;
        let attempts = &mut context.status.sync_attempts;
        *attempts = if is_stable { 0 } else { *attempts + u32::from(has_begun) };
    }
}

/// A replica whose link is down, though nothing says that its primary is.
fn has_lost_live_primary(view: &NodeView) -> bool {
    view.info.upstream.is_some_and(|link| !link.linked)
        && view.primary().is_some_and(|primary| primary.liveness == Liveness::Alive)
}

fn why_unready(view: &NodeView, serves_replicas: bool, stays_cut_off: bool) -> Option<NotReady> {
    match (view.info.loading, view.info.upstream) {
        (Some(percent), _) => Some(NotReady::Loading(percent)),
        (_, None) if !view.owns_slots() => Some(NotReady::NotJoined),
        (_, None) => (!serves_replicas).then_some(NotReady::RoleUnconfirmed),
        (_, Some(_)) if !view.info.is_synced_replica() => Some(NotReady::Syncing),
        (_, Some(_)) => stays_cut_off.then_some(NotReady::CutOff),
    }
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning => f.write_str("the server is not running"),
            Self::Hung => f.write_str("the server does not answer"),
            Self::Loading(percent) => write!(f, "loading its data, {percent}% done"),
            Self::NotJoined => f.write_str("has not joined the cluster"),
            Self::RoleUnconfirmed => f.write_str("may have been replaced as primary"),
            Self::Syncing => f.write_str("copying from its primary"),
            Self::CutOff => f.write_str("cannot replicate from its primary, which is alive"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_replica_stays_ready_when_its_primary_dies_but_not_when_only_its_link_does() {
        let unlinked = "master_link_status:down master_link_down_since_seconds:60";
        assert!(!has_lost_live_primary(&replica(2, "master,fail", unlinked)));
        assert!(has_lost_live_primary(&replica(2, "master", unlinked)));
        assert_eq!(why_unready(&replica(2, "master", unlinked), true, false), None);
        assert_eq!(
            why_unready(&replica(2, "master", unlinked), true, true),
            Some(NotReady::CutOff)
        );
        assert_eq!(
            why_unready(&replica(2, "master", "master_sync_in_progress:1"), true, true),
            Some(NotReady::Syncing)
        );
    }
}
