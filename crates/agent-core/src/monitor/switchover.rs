//! In Replication mode: hands the primary's role to a replica, so that no client gets an error.
//!
//! Valkey would answer clients with `UNBLOCKED` and `READONLY`. So their connections are closed first,
//! and the agent holds the new ones until it can forward them.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::Phase;
use valkey_operator_contract::timing::SWITCHOVER_TIMEOUT;
use valkey_topology::planner::{DiskState, choose_candidate};
use valkey_topology::{NodeId, NodeView};

use crate::context::Context;
use crate::effect::{Effect, HandOver, Request};
use crate::event::PromotionOutcome;
use crate::siblings::SiblingSurvey;

/// It leaves time to switch before the pause ends.
const CATCH_UP: Duration = SWITCHOVER_TIMEOUT.saturating_sub(Duration::from_secs(2));
/// A replica that is further behind, as after a full sync, would keep the clients waiting.
const LARGEST_LAG_BYTES: u64 = 4 << 20;
/// One that is still behind after this long may only catch up during a pause.
const LAG_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Switchover {
    step: Step,
    candidate: Option<IpAddr>,
    siblings: Vec<IpAddr>,
    pause_ends: Duration,
    /// When a switchover was first put off for its candidate's lag.
    put_off_at: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Idle,
    Pausing,
    /// Until the server has no clients. The next look then shows its last write.
    Disconnecting,
    CatchingUp,
    Commanding,
    Switching,
    Resuming,
}

impl Switchover {
    pub fn is_under_way(&self) -> bool {
        self.step != Step::Idle
    }

    pub fn holds_clients(&self) -> bool {
        !matches!(self.step, Step::Idle | Step::Pausing | Step::Resuming)
    }

    pub fn awaits_look(&self) -> bool {
        matches!(self.step, Step::Disconnecting | Step::Switching)
    }

    pub fn is_wanted(&self, context: &Context, view: &NodeView) -> bool {
        let is_stopping = context.status.phase == Phase::Stopping;
        (context.commands.candidate.is_some() || is_stopping)
            && !context.has_terminated_server
            && !self.is_under_way()
            && view.owns_slots()
            && context.known_as_primary().is_some()
    }

    pub fn note_survey(&mut self, context: &mut Context, view: &NodeView, survey: &SiblingSurvey) {
        let is_wanted = self.is_wanted(context, view);
        let wanted = context.commands.candidate.take();
        let Some(known) = context.known_as_primary().filter(|_| is_wanted) else { return };
        let fit = survey.siblings().filter(|sibling| {
            sibling.can_take_over()
                && wanted.is_none_or(|ordinal| ordinal == sibling.member.ordinal)
        });
        let mut replicas: Vec<_> =
            fit.filter_map(|sibling| Some((sibling, sibling.view?))).collect();
        // One that is being removed has the highest ordinal.
        replicas.sort_by_key(|(sibling, _)| {
            (sibling.member.ordinal >= context.config.node.members, Reverse(sibling.member))
        });
        let with_disks =
            replicas.into_iter().map(|(sibling, view)| (sibling, view, DiskState::of(view)));
        let Ok(candidate) = choose_candidate(view, with_disks, DiskState::Failing) else { return };
        let offset = candidate.view.map_or(0, |replica| replica.info.position.offset);
        if view.info.position.offset > offset + LARGEST_LAG_BYTES
            && context.status.phase != Phase::Stopping
            && context.since(*self.put_off_at.get_or_insert(context.now.elapsed)) < LAG_PATIENCE
        {
            return;
        }
        self.put_off_at = None;
        tracing::info!(replica = %candidate.ip, "switching over");
        context.set_known_primary(known.handing_over_to(candidate.member.ordinal));
        (self.step, self.candidate, self.siblings) =
            (Step::Pausing, Some(candidate.ip), survey.ips());
    }

    pub fn request(&mut self, context: &Context) -> Option<Request> {
        // A client in this pod reaches the server on loopback, and only the pause has kept it from writing.
        if self.step == Step::Commanding && context.has_come(self.pause_ends) {
            self.step = Step::Switching;
        }
        match self.step {
            Step::Pausing => {
                self.pause_ends = context.now.elapsed + SWITCHOVER_TIMEOUT;
                Some(Request::PauseWrites(SWITCHOVER_TIMEOUT))
            }
            Step::Commanding => Some(Request::SwapRoles(self.candidate?)),
            Step::Resuming => Some(Request::ResumeWrites),
            _ => None,
        }
    }

    /// After any reply to a [request](Self::request). Only a look at the server shows whether it has switched.
    pub fn note_reply(&mut self, is_done: bool) {
        self.step = match self.step {
            Step::Pausing if is_done => Step::Disconnecting,
            Step::Pausing | Step::Commanding => Step::Switching,
            _ => Step::Idle,
        };
    }

    pub fn note_outcome(&mut self, outcome: PromotionOutcome) {
        if self.step == Step::CatchingUp {
            self.step =
                if outcome == PromotionOutcome::Won { Step::Commanding } else { Step::Switching };
        }
    }

    /// `has_clients` tells whether the server had any when it was asked.
    pub fn observe(&mut self, context: &mut Context, view: &NodeView, has_clients: bool) {
        let me = context.config.me;
        let pending = context.known_primary().filter(|known| known.successor.is_some());
        match (self.step, pending, self.candidate) {
            (Step::Disconnecting, Some(known), Some(replica)) if !has_clients => {
                let position = Some(view.info.position.clone());
                context.emit(Effect::HandOver(HandOver {
                    replica,
                    known,
                    position,
                    time_limit: CATCH_UP,
                    primary: view.id(),
                }));
                self.step = Step::CatchingUp;
            }
            (Step::Disconnecting, None, _) => self.step = Step::Resuming,
            (Step::Switching, _, Some(replica)) if !view.info.switching_over => {
                let has_switched = view.follows() == Some(NodeId::of_address(replica));
                if has_switched {
                    context.forwarding.note_primary(replica, context.now.elapsed);
                }
                if let Some(known) = pending.filter(|known| {
                    known.primary == me.ordinal && (has_switched || view.owns_slots())
                }) {
                    context.announce_primary(
                        if has_switched { known.handed_over() } else { known.kept() },
                        &self.siblings,
                    );
                }
                self.step = Step::Resuming;
            }
            (Step::Idle, Some(known), _)
                if view.owns_slots() && known.successor == Some(me.ordinal) =>
            {
                context.set_known_primary(known.handed_over());
            }
            // The operator has made it primary again, or Valkey has given a switchover up.
            (Step::Idle, Some(known), _) if view.owns_slots() && known.primary == me.ordinal => {
                context.set_known_primary(known.kept());
            }
            _ => {}
        }
    }
}
