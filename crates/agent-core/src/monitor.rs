//! Looks after one run of the server: it observes it, and restricts what it may do.
//!
//! A round is an observation and the requests that follow from it. The restrictions go before any other request.

mod client_limit;
mod discovery;
mod eligibility;
mod fence;
mod imports;
mod listeners;
mod lost_replicas;
mod memory;
mod own_lease;
mod peer_agents;
mod promotion_kind;
mod readiness;
mod rejoin;
mod restrictions;
mod rewrites;
mod round;
mod snapshots;
mod stale_reads;
mod stall;
mod surveys;
mod switchover;
mod sync_permit;
mod tenure;
mod write_block;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::timing::{HUNG_AFTER, KILLED_EXIT, OBSERVATION_INTERVAL};
use valkey_operator_contract::{PromotionKind, Roles, Settings};
use valkey_topology::NodeView;

use self::client_limit::ClientLimit;
use self::discovery::Discovery;
use self::eligibility::FailoverEligibility;
use self::fence::Fence;
use self::listeners::Listeners;
use self::memory::Memory;
use self::own_lease::OwnLease;
use self::peer_agents::PeerAgents;
pub use self::readiness::NotReady;
use self::readiness::Readiness;
use self::rejoin::Rejoin;
use self::restrictions::Restrictions;
pub use self::restrictions::{FENCE_CLOSED, FENCE_OPEN, RESTRICTED_SETTINGS};
use self::rewrites::Rewrites;
use self::snapshots::Snapshots;
use self::stale_reads::StaleReads;
use self::stall::StallWatch;
use self::switchover::Switchover;
use self::sync_permit::SyncPermit;
use self::tenure::Tenures;
use self::write_block::WriteBlock;
use crate::config::Values;
use crate::context::Context;
use crate::data_files::DataFiles;
use crate::effect::{Effect, Request, ServerStart};
use crate::event::{Event, Reply};
use crate::outside_primary::SourcePermit;
use crate::skipped_load::SkippedLoad;
use crate::start::Start;
use crate::stuck_clients::StuckClientChecks;

/// A server that ran this long had started successfully.
pub const HEALTHY_RUN: Duration = Duration::from_secs(10);

const BUSY_INTERVAL: Duration = Duration::from_millis(50);
const SWITCHOVER_INTERVAL: Duration = Duration::from_millis(5);

pub struct Monitor {
    started_at: Duration,
    answered_at: Duration,
    /// When the last observation was asked for.
    asked_at: Duration,
    view: Option<Arc<NodeView>>,
    /// Then the view is from before.
    is_loading: bool,
    /// Why and when the agent killed it.
    killed: Option<(&'static str, Duration)>,

    sync_permit: SyncPermit,
    write_block: WriteBlock,
    eligibility: FailoverEligibility,
    in_single_shard: bool,
    /// Absent while they are unknown.
    restrictions: Option<(Restrictions, Arc<Settings>)>,
    /// The settings that are due once the server has loaded its files.
    after_loading: Option<Values>,
    /// They wait for this too.
    skipped_load: Option<SkippedLoad>,
    /// The primary that has replaced this one.
    to_meet: Option<IpAddr>,
    source_permit: SourcePermit,
    tenures: Tenures,
    readiness: Readiness,
    memory: Memory,
    snapshots: Snapshots,
    rewrites: Rewrites,
    stall: StallWatch,
    own_lease: OwnLease,
    fence: Fence,
    listeners: Listeners,
    switchover: Switchover,
    rejoin: Rejoin,
    discovery: Discovery,
    peer_agents: PeerAgents,
    stale_reads: StaleReads,
    client_limit: ClientLimit,
    stuck_clients: StuckClientChecks,

    /// Absent while one is under way.
    next_survey: Option<Duration>,
    /// The task that awaits its reply, and those that are left of the round.
    open: Option<Task>,
    queue: VecDeque<Task>,
    next_round: Duration,
    /// After a failure, nothing is sent until then.
    not_before: Duration,
}

enum Task {
    Restrict(Restrictions, Arc<Settings>),
    Observe,
    EndLoading(Values),
    LoadAccess(Arc<NodeView>),
    Meet(IpAddr),
    SaveSnapshot,
    FitMemory(Values),
    PutOffRewrites(bool),
    OpenFence(Duration),
    /// With what the listeners are afterwards.
    PassPorts(Request, Listeners),
    Switchover(Request),
    /// It is asked for again in a later round if it is still needed.
    Other(Request),
}

impl Monitor {
    /// `kind` is what it would mean if the server turned out to own slots.
    pub fn start_server(
        context: &mut Context,
        start: Start,
        kind: PromotionKind,
        files: &DataFiles,
        skipped_load: Option<SkippedLoad>,
    ) -> Self {
        let (now, config) = (context.now.elapsed, &context.config);
        let loading = match skipped_load {
            Some(_) => SkippedLoad::settings(context),
            None => {
                files.loading(&context.persisted, &config.settings, config.node.replication_mode)
            }
        };
        let (listeners, bind) = Listeners::at_start(context);
        let monitor = Self {
            started_at: now,
            answered_at: now,
            view: None,
            asked_at: now,
            is_loading: true,
            killed: None,
            stall: StallWatch::default(),
            own_lease: OwnLease::default(),
            fence: Fence::default(),
            listeners,
            switchover: Switchover::default(),
            rejoin: Rejoin::default(),
            discovery: Discovery::default(),
            peer_agents: PeerAgents::default(),
            stale_reads: StaleReads::default(),
            client_limit: ClientLimit::default(),
            stuck_clients: StuckClientChecks::default(),
            next_survey: Some(now),
            sync_permit: SyncPermit::at(start, config.node.replication_mode),
            write_block: WriteBlock::at(start),
            eligibility: FailoverEligibility::default(),
            in_single_shard: true,
            restrictions: None,
            snapshots: Snapshots::new(&loading.afterwards),
            rewrites: Rewrites::new(),
            after_loading: Some(loading.afterwards),
            skipped_load,
            to_meet: if let Start::AsFormerPrimary { primary } = start {
                Some(primary)
            } else {
                None
            },
            source_permit: SourcePermit::default(),
            tenures: Tenures::new(kind, &context.persisted),
            readiness: Readiness::new(now),
            memory: Memory::default(),
            open: None,
            queue: VecDeque::new(),
            next_round: now,
            not_before: now,
        };
        let serves_replicas = monitor.serves_replicas();
        let may_sync_at_once =
            !config.node.replication_mode && monitor.sync_permit == SyncPermit::Pending;
        let mut settings = monitor.wanted_restrictions(context).values(&config.settings);
        settings.extend(loading.during.into_iter().chain(bind));
        context.emit(Effect::StartServer(ServerStart {
            rule: start,
            settings,
            defaults: Memory::defaults(config),
            serves_replicas: monitor.lets_replicas_in(),
            is_detached_replica: config.node.replication_mode && !serves_replicas,
        }));
        // Saved with the start, because a small full sync can end before anything else is.
        context.persisted.aof_behind |= may_sync_at_once;
        let status = &mut context.status;
        (status.serves_replicas, status.tenure, status.hung) = (serves_replicas, None, false);
        monitor
    }

    pub fn view(&self) -> Option<&Arc<NodeView>> {
        self.view.as_ref()
    }

    pub fn roles(&self, context: &Context) -> Roles {
        let view = self.view.as_deref().filter(|_| !self.is_loading && self.killed.is_none());
        view.map(|view| self.discovery.roles(context, view)).unwrap_or_default()
    }

    pub fn started_at(&self) -> Duration {
        self.started_at
    }

    pub fn killed_because(&self) -> Option<&'static str> {
        self.killed.map(|(why, _)| why)
    }

    pub fn is_switching_over(&self) -> bool {
        self.switchover.is_under_way()
    }

    pub fn wake_at(&self) -> Option<Duration> {
        let round = self.open.is_none().then_some(self.next_round.max(self.not_before));
        round.into_iter().chain(self.stall.wake_at()).min()
    }

    pub fn handle(&mut self, context: &mut Context, event: Event) {
        let now = context.now.elapsed;
        match event {
            Event::OperatorCalled | Event::PeerCalled => self.next_round = now,
            Event::SourceChecked { has_our_writes } => {
                self.source_permit.note_check(has_our_writes, now);
                self.next_round = now;
            }
            Event::PeerAnswered(reply) => self.readiness.note_primary(&context.config, &reply),
            Event::SiblingsAnswered(survey) => self.siblings_answered(context, &survey),
            Event::PromotionEnded(outcome) => {
                self.switchover.note_outcome(outcome);
                self.next_round = now;
            }
            Event::ServerReplied(reply) => {
                match reply {
                    Reply::Stalled { is_script } => self.stall.note_stalled(is_script),
                    _ => self.stall.note_answer(context),
                }
                match (self.open.take(), reply) {
                    (Some(Task::Observe), Reply::View(view)) => self.observed(context, view),
                    (Some(task), Reply::Done) => self.done(context, task),
                    // Another fork is at work, which is no reason to skip the rest.
                    (Some(Task::SaveSnapshot), Reply::Failed) => {}
                    (task, _) => self.failed(context, task),
                }
            }
            _ => {}
        }
    }

    pub fn advance(&mut self, context: &mut Context) {
        // It can acknowledge nothing any more, so nobody need wait for it.
        let is_given_up = self.killed.is_some_and(|(_, time)| context.since(time) >= KILLED_EXIT);
        if is_given_up {
            (context.status.stall, context.status.tenure) = (None, None);
        }
        let view = self.view.as_deref().filter(|_| !self.is_loading && !is_given_up);
        self.stall.advance(context, view);
        self.ask_siblings(context);
        self.listeners.route(
            context,
            self.is_agents_turn(context),
            self.switchover.holds_clients(),
        );
        if self.open.is_some() || !context.has_come(self.not_before) {
            return;
        }
        self.open = self.next_task(context);
        let request = match &self.open {
            None => return,
            Some(Task::Restrict(restrictions, settings)) => {
                let mut values = restrictions.values(settings);
                match restrictions.may_open_fence() && self.fence.is_open(context) {
                    true => drop(values.remove(FENCE_CLOSED.0)),
                    false => self.fence.note_closed(),
                }
                Request::Configure(values)
            }
            Some(Task::Observe) => {
                self.asked_at = context.now.elapsed;
                self.next_round = self.asked_at + OBSERVATION_INTERVAL;
                Request::Observe
            }
            Some(Task::EndLoading(values) | Task::FitMemory(values)) => {
                Request::Configure(values.clone())
            }
            Some(Task::PutOffRewrites(is_on)) => {
                Request::Configure(Rewrites::values(context, *is_on))
            }
            Some(Task::LoadAccess(view)) => Request::LoadAccess {
                view: view.clone(),
                serves_replicas: self.lets_replicas_in(),
                may_sync_from_source: self.source_permit.allows_sync(context, view),
            },
            Some(Task::Meet(ip)) => Request::Meet(*ip),
            Some(Task::SaveSnapshot) => Request::SaveSnapshot,
            Some(Task::OpenFence(until)) => Request::OpenFence { until: *until },
            Some(
                Task::PassPorts(request, _) | Task::Switchover(request) | Task::Other(request),
            ) => request.clone(),
        };
        self.stall.note_request(context.now.elapsed);
        context.emit(Effect::AskServer(request));
    }

    fn next_task(&mut self, context: &Context) -> Option<Task> {
        let (wanted, settings) = (self.wanted_restrictions(context), &context.config.settings);
        let has_just_closed = self.fence.has_just_closed(context);
        // They are taken out first, because a lost reply leaves them unknown.
        self.restrictions.take_if(|(applied, of)| {
            *applied != wanted || !Arc::ptr_eq(of, settings) || has_just_closed
        });
        if self.restrictions.is_none() {
            return Some(Task::Restrict(wanted, settings.clone()));
        }
        // A request that keeps failing must not keep the agent from looking.
        if self.answered_at < self.not_before && self.queue.is_empty() {
            return Some(Task::Observe);
        }
        if let Some(until) = self.fence.renewal(context).filter(|_| wanted.may_open_fence()) {
            return Some(Task::OpenFence(until));
        }
        // The rest of a round goes first, so that no view is from before a step of a switchover.
        self.queue
            .pop_front()
            .or_else(|| {
                self.listeners
                    .next(self.is_agents_turn(context))
                    .map(|(request, then)| Task::PassPorts(request, then))
            })
            .or_else(|| self.switchover.request(context).map(Task::Switchover))
            .or_else(|| context.has_come(self.next_round).then_some(Task::Observe))
    }

    fn kill(&mut self, context: &mut Context, why: &'static str) {
        self.killed.get_or_insert((why, context.now.elapsed));
        context.emit(Effect::KillServer);
    }

    /// Whether the agent is to have the client ports.
    fn is_agents_turn(&self, context: &Context) -> bool {
        context.may_be_in_service()
            && (self.switchover.holds_clients()
                || !self.view.as_deref().is_some_and(NodeView::owns_slots))
    }

    /// Whether the operator may point replicas at it.
    fn serves_replicas(&self) -> bool {
        self.lets_replicas_in() || matches!(self.sync_permit, SyncPermit::AwaitingReplica(_))
    }

    fn lets_replicas_in(&self) -> bool {
        self.sync_permit == SyncPermit::Granted
    }

    fn wanted_restrictions(&self, context: &Context) -> Restrictions {
        let node = &context.config.node;
        let is_replaced = self.sync_permit == SyncPermit::Replaced;
        let lacks_its_data = self.skipped_load.is_some();
        Restrictions {
            fence: (self.in_single_shard && node.members > 1).then_some(!node.unfenced),
            // A single shard with no replicas has neither a quorum nor a fence to stop a replaced primary.
            blocks_writes: self.write_block != WriteBlock::Lifted || is_replaced || lacks_its_data,
            // The Service still leads to a primary that has restarted, and it must not say that keys are missing.
            blocks_stale_reads: lacks_its_data
                || (node.replication_mode && !self.serves_replicas()),
            blocks_elections: !node.replication_mode
                && (self.eligibility == FailoverEligibility::Ineligible
                    || context.hears_stalled_primary()),
        }
    }

    fn done(&mut self, context: &mut Context, task: Task) {
        match task {
            Task::Restrict(restrictions, settings) => {
                context.status.is_fenced = restrictions.fence == Some(true);
                self.restrictions = Some((restrictions, settings));
            }
            Task::EndLoading(_) => {
                self.end_loading(context);
                // The view is from before the change.
                self.next_round = context.now.elapsed;
            }
            Task::LoadAccess(view) => self.conclude_round(context, view),
            Task::Meet(_) => self.to_meet = None,
            Task::SaveSnapshot => self.snapshots.note_saving(),
            Task::FitMemory(values) => self.memory.note_applied(values),
            Task::PutOffRewrites(is_on) => self.rewrites.note_applied(is_on),
            Task::OpenFence(until) => self.fence.note_opened(until),
            Task::PassPorts(_, listeners) => {
                (self.listeners, self.next_round) = (listeners, context.now.elapsed)
            }
            Task::Switchover(_) => {
                self.switchover.note_reply(true);
                self.next_round = context.now.elapsed;
            }
            Task::Other(Request::Follow(_)) => self.next_round = context.now.elapsed,
            Task::Observe | Task::Other(_) => {}
        }
    }

    fn failed(&mut self, context: &mut Context, task: Option<Task>) {
        match task {
            Some(Task::OpenFence(until)) => {
                self.fence.note_failure(context, until);
                self.restrictions = None;
            }
            Some(Task::PassPorts(Request::Configure(_), _)) => self.listeners = Listeners::Unknown,
            Some(Task::Switchover(_)) => self.switchover.note_reply(false),
            _ => {}
        }
        // A replica that stayed Ready would let a drain take the one copy that works.
        if context.since(self.answered_at) > HUNG_AFTER {
            context.status.hung = true;
            context.set_unready(Some(NotReady::Hung));
        }
        self.queue.clear();
        self.not_before = context.now.elapsed + BUSY_INTERVAL;
        self.next_round = self.not_before;
    }
}
