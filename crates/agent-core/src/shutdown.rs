//! What happens between SIGTERM and the server's exit.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use valkey_operator_contract::timing::{
    DEMOTED_LINGER, ELECTION_STAGGER, REPLICA_LINGER, REPLICA_SEARCH, SWITCHOVER_TIMEOUT,
};
use valkey_operator_contract::{DataState, Phase};
use valkey_topology::planner::{DiskState, choose_candidate};
use valkey_topology::{Failover, NodeEntry, NodeId, NodeView, Version};

use crate::context::Context;
use crate::effect::{Effect, Promotion};
use crate::event::{Event, Exit, PromotionOutcome};
use crate::peers::{Peer, Survey};
use crate::persisted::Aof;

const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(100);
/// A server turns SIGTERM down while it writes its first append-only file.
const TERMINATE_AGAIN: Duration = Duration::from_secs(1);
/// File times come from a coarser clock.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(50);

pub struct Shutdown {
    began: Duration,
    /// Whoever switches over to us while we are stopping is stopping too.
    previous_primary: Option<NodeId>,
    /// Whether the append-only file was still being written anew at the last look. Only a later look shows that it is whole.
    awaits_rewrite: bool,
    /// When the server was last stalled, or a replica copying. The time for a switchover counts from then.
    held_up_at: Duration,
    step: Step,
}

enum Step {
    /// A replica waits for a switchover that its primary may be about to ask for. It had been asked for this many.
    Lingering {
        switchovers: u64,
    },
    /// In Replication mode: the monitor switches over, or the operator where that cannot.
    AwaitingSwitchover,
    Pausing {
        until: Duration,
    },
    Surveying {
        me: Arc<NodeView>,
    },
    Promoting {
        candidate: NodeId,
    },
    Terminating {
        since: SystemTime,
        again_at: Duration,
    },
}

impl Shutdown {
    pub fn begin(context: &mut Context, view: Option<Arc<NodeView>>) -> Self {
        context.enter(Phase::Stopping, None);
        let began = context.now.elapsed;
        let step = match (view.as_deref(), context.config.node.replication_mode) {
            (Some(view), true) if is_primary(view) => Step::AwaitingSwitchover,
            (_, true) => Step::Lingering { switchovers: 0 },
            (Some(view), false) if view.owns_slots() && view.info.version < Version(8, 1, 0) => {
                Step::Pausing {
                    until: began + ELECTION_STAGGER * u32::from(context.config.me.shard % 4),
                }
            }
            (Some(view), false)
                if !view.owns_slots() && view.nodes.shard_mates().any(NodeEntry::owns_slots) =>
            {
                Step::Lingering { switchovers: view.info.coordinated_failovers }
            }
            (_, false) => Step::Pausing { until: began },
        };
        let previous_primary = view.and_then(|view| view.follows());
        Self { began, previous_primary, awaits_rewrite: false, held_up_at: began, step }
    }

    pub fn began(&self) -> Duration {
        self.began
    }

    pub fn wake_at(&self, context: &Context) -> Duration {
        context.now.elapsed + POLL
    }

    pub fn advance(
        &mut self,
        context: &mut Context,
        view: Option<&Arc<NodeView>>,
        is_switching_over: bool,
    ) {
        let waited = context.since(self.began);
        if context.status.stall.is_some() || view.is_some_and(|view| view.info.syncing_replicas > 0)
        {
            self.held_up_at = context.now.elapsed;
        }
        self.awaits_rewrite = context.persisted.aof_behind
            && waited < context.config.grace / 2
            && view.is_some_and(|view| DiskState::of(view) == DiskState::Rewriting);
        if let Step::Lingering { switchovers } = self.step
            && waited >= REPLICA_LINGER
        {
            let is_taking_over = view.is_some_and(|view| {
                !view.owns_slots() && view.info.coordinated_failovers > switchovers
            });
            if context.config.node.replication_mode {
                self.step = Step::AwaitingSwitchover;
            } else if !is_taking_over || waited >= 2 * REPLICA_LINGER {
                self.step = Step::Pausing { until: context.now.elapsed };
            }
        }
        match self.step {
            Step::Terminating { since, again_at } if context.has_come(again_at) => {
                self.terminate(context, since)
            }
            Step::Terminating { .. } => {}
            // The other half is left for the server's own shutdown.
            _ if waited >= context.config.grace / 2 => {
                tracing::warn!("no replica took over in time");
                self.terminate(context, context.now.wall);
            }
            Step::AwaitingSwitchover
                if !is_switching_over
                    && !view.is_some_and(|view| {
                        is_worth_waiting(context, view, context.since(self.held_up_at))
                    }) =>
            {
                self.terminate(context, context.now.wall);
            }
            Step::Pausing { until } if context.has_come(until) => {
                match view.filter(|view| view.owns_slots()) {
                    Some(me) => {
                        context.emit(Effect::Survey(Survey::new(&context.config, Some(&me.nodes))));
                        self.step = Step::Surveying { me: me.clone() };
                    }
                    None => self.terminate(context, context.now.wall),
                }
            }
            _ => {}
        }
    }

    pub fn handle(&mut self, context: &mut Context, event: Event) {
        let now = context.now.elapsed;
        match (&self.step, event) {
            (Step::Surveying { me }, Event::Surveyed(survey)) => {
                self.switch_over(context, &me.clone(), survey.peers())
            }
            (Step::Promoting { candidate }, Event::PromotionEnded(PromotionOutcome::Won)) => {
                self.previous_primary = Some(*candidate);
                self.step = Step::Pausing { until: now + DEMOTED_LINGER };
            }
            (Step::Promoting { .. }, Event::PromotionEnded(_)) => {
                self.step = Step::Pausing { until: now + RETRY }
            }
            _ => {}
        }
    }

    /// Notes whether the files hold everything that the server had.
    pub fn finish(&self, context: &mut Context, view: Option<&NodeView>, exit: &Exit) {
        let asked_at = match self.step {
            Step::Terminating { since, .. } => since,
            _ => context.now.wall,
        };
        let view = view.filter(|_| exit.succeeded);
        // In Replication mode, only this tells a primary's files from those of one that has fallen behind.
        let had_everything = !context.config.node.replication_mode
            || context.status.files == Some(DataState::CleanShutdown)
            || view.is_some_and(NodeView::owns_slots);
        let kept_aof = context.config.settings.uses_aof()
            && view.is_some_and(|view| view.info.persistence.aof);
        let is_saved =
            kept_aof || exit.files.snapshot.is_some_and(|saved| saved + FILE_CLOCK_LAG >= asked_at);
        context.persisted.complete = view.is_some() && had_everything && is_saved;
        // It may have synced and been promoted since the last look. It would not have stopped before its file was whole.
        let is_whole = kept_aof
            && view.is_some_and(|view| !view.info.standalone && !view.info.persistence.failing);
        context.persisted.aof_behind &= !is_whole;
        if kept_aof && context.persisted.aof == Aof::Superseded {
            // Its first rewrite has ended since the last look.
            context.persisted.aof = Aof::Current;
        }
        context.emit(Effect::SaveState);
    }

    fn switch_over(&mut self, context: &mut Context, me: &NodeView, mut peers: Vec<Peer>) {
        peers.retain(|peer| match peer.view() {
            Some(view) => Some(view.id()) != self.previous_primary,
            None => self.previous_primary.is_none(),
        });
        let mut replicas: Vec<_> = peers.iter().filter_map(Peer::view).collect();
        replicas.sort_by_key(|view| Reverse(view.info.position.offset));
        let is_searching = context.since(self.began) < REPLICA_SEARCH;
        let fit = replicas.iter().filter(|view| !(is_searching && suspects_more(view, me)));
        let with_disks = fit.map(|view| (*view, *view, DiskState::of(view)));
        if let Ok(candidate) = choose_candidate(me, with_disks, DiskState::Failing) {
            context.promote(Promotion {
                replica: candidate.ip,
                how: Failover::Coordinated,
                time_limit: SWITCHOVER_TIMEOUT,
                primary: me.id(),
            });
            self.step = Step::Promoting { candidate: candidate.id() };
            return;
        }
        let is_catching_up = replicas.iter().any(|peer| peer.follows() == Some(me.id()));
        let may_appear = is_searching && peers.iter().any(|peer| !matches!(peer, Peer::Refused));
        // With a volume the data stays here, so a replica that is far behind is not worth the wait.
        if may_appear || (is_catching_up && !context.config.has_volume) {
            self.step = Step::Pausing { until: context.now.elapsed + RETRY };
        } else {
            self.terminate(context, context.now.wall);
        }
    }

    fn terminate(&mut self, context: &mut Context, since: SystemTime) {
        let pause = if self.awaits_rewrite {
            POLL
        } else {
            context.has_terminated_server = true;
            context.emit(Effect::TerminateServer);
            TERMINATE_AGAIN
        };
        self.step = Step::Terminating { since, again_at: context.now.elapsed + pause };
    }
}

/// Such a replica would vote a primary out at once, which may still be counting on us for its quorum.
fn suspects_more(replica: &NodeView, me: &NodeView) -> bool {
    let mut heard = me.nodes.owners().filter(|owner| owner.id != me.id() && !owner.is_failing());
    heard.any(|owner| replica.nodes.get(owner.id).is_some_and(NodeEntry::is_failing))
}

fn is_primary(view: &NodeView) -> bool {
    view.owns_slots() || view.info.switching_over
}

fn is_worth_waiting(context: &Context, view: &NodeView, waited: Duration) -> bool {
    let has_candidate = view.info.prompt_replicas > 0 && waited < SWITCHOVER_TIMEOUT;
    let is_sending_only_copy = view.info.syncing_replicas > 0 && !context.config.has_volume;
    is_primary(view) && (has_candidate || view.info.switching_over || is_sending_only_copy)
}
