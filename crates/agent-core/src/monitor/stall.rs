//! Tells a server that is busy from one that is stuck.
//!
//! To its peers both look dead. Its agent knows that the process lives, and keeps the replicas from
//! replacing it, because it would acknowledge writes when it wakes. Only a server that is dead cannot.

use std::collections::BTreeSet;
use std::time::Duration;

use valkey_operator_contract::timing::{HUNG_AFTER, STALL_NOTICE};
use valkey_operator_contract::{KillCause, Notice, Stall};
use valkey_topology::NodeView;

use super::NotReady;
use crate::context::Context;
use crate::effect::Effect;
use crate::siblings::{Sibling, SiblingSurvey};

#[derive(Default)]
pub struct StallWatch {
    /// Present from a request until any answer: when it was last counted.
    counted_at: Option<Duration>,
    lasted: Duration,
    is_script: bool,
    is_only_copy: bool,
    /// Whether it began before the server was told to stop.
    is_unprompted: bool,
}

impl StallWatch {
    pub fn note_request(&mut self, now: Duration) {
        self.counted_at.get_or_insert(now);
    }

    pub fn note_stalled(&mut self, is_script: bool) {
        self.is_script |= is_script;
    }

    pub fn note_answer(&mut self, context: &mut Context) {
        (*self, context.status.stall) = (Self::default(), None);
    }

    pub fn wake_at(&self) -> Option<Duration> {
        self.counted_at.map(|time| time + STALL_NOTICE)
    }

    /// `view` is absent while the server loads, which can keep it silent for long.
    pub fn advance(&mut self, context: &mut Context, view: Option<&NodeView>) {
        let Some(counted_at) =
            self.counted_at.filter(|time| context.has_come(*time + STALL_NOTICE))
        else {
            return;
        };
        // A longer gap was the agent's own stall, as when the whole machine was frozen.
        self.lasted += context.since(counted_at).min(2 * STALL_NOTICE);
        self.counted_at = Some(context.now.elapsed);
        self.is_unprompted |= !context.has_terminated_server;
        if self.lasted > HUNG_AFTER {
            context.status.hung = true;
            context.set_unready(Some(NotReady::Hung));
        }
        let Some(view) = view else { return };
        let follows = view
            .primary()
            .filter(|primary| !primary.is_failing())
            .and_then(|primary| primary.address.ip);
        context.status.stall =
            Some(Stall { is_script: self.is_script, is_only_copy: self.is_only_copy, follows });
        let notice = match view.follows() {
            Some(_) => Notice::StalledReplica { ip: view.ip },
            None if view.owns_slots() => Notice::Stalled { from: context.config.me },
            None => return,
        };
        let mates = view.nodes.shard_mates().filter_map(|mate| mate.address.ip);
        let replicas = view.info.replicas.iter().map(|replica| replica.ip);
        for ip in replicas.chain(mates).collect::<BTreeSet<_>>() {
            context.emit(Effect::Tell(ip, notice));
        }
    }

    /// A server that falls silent once it is told to stop may be writing its last snapshot, and has the kubelet's deadline.
    pub fn is_stuck(&self, context: &Context) -> bool {
        self.lasted >= context.config.node.stall_timeout() && self.is_unprompted
    }

    /// Why to kill the server, if it is stuck and its data is elsewhere too.
    pub fn verdict(
        &mut self,
        context: &Context,
        view: &NodeView,
        survey: &SiblingSurvey,
    ) -> Option<KillCause> {
        if !self.is_stuck(context) {
            return None;
        }
        let has_copy = |sibling: Sibling<'_>| {
            let was_in_sync =
                view.info.replicas.iter().any(|replica| replica.ip == sibling.ip && replica.online);
            sibling.view.is_some_and(|other| {
                // Then ours was promoted after its last answer.
                let has_come_to_follow =
                    view.follows().is_some() && other.follows() == Some(view.id());
                let was_primary = has_come_to_follow && view.follows() == Some(other.id());
                match other.owns_slots() || was_primary {
                    true => other.info.keys > 0 && other.info.loading.is_none(),
                    false => (was_in_sync || has_come_to_follow) && other.info.is_synced_replica(),
                }
            })
        };
        let is_on_disk =
            context.config.has_volume && view.info.persistence.aof && !context.persisted.aof_behind;
        let is_empty_replica = view.info.keys == 0 && !view.owns_slots();
        self.is_only_copy = !(is_on_disk || is_empty_replica || survey.siblings().any(has_copy));
        (!self.is_only_copy).then_some(if self.is_script {
            KillCause::Script
        } else {
            KillCause::Stall
        })
    }
}
