//! Looks after one run of the server: it observes it, and restricts what it may do.
//!
//! A round is an observation and the requests that follow from it. The restrictions go before any other request.

mod eligibility;
mod lost_replicas;
mod memory;
mod promotion_kind;
mod readiness;
mod restrictions;
mod snapshots;
mod sync_permit;
mod tenure;
mod write_block;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::timing::HUNG_AFTER;
use valkey_operator_contract::{Phase, PromotionKind, Settings};
use valkey_topology::NodeView;

use self::eligibility::FailoverEligibility;
use self::memory::Memory;
pub use self::readiness::NotReady;
use self::readiness::Readiness;
pub use self::restrictions::RESTRICTED_SETTINGS;
use self::restrictions::Restrictions;
use self::snapshots::Snapshots;
use self::sync_permit::SyncPermit;
use self::tenure::Tenures;
use self::write_block::WriteBlock;
use crate::config::Values;
use crate::context::Context;
use crate::data_files::DataFiles;
use crate::effect::{Effect, Request, ServerStart};
use crate::event::{Event, Reply};
use crate::outside_primary::SourcePermit;
use crate::start::Start;

/// A server that ran this long had started successfully.
pub const HEALTHY_RUN: Duration = Duration::from_secs(10);

const BUSY_INTERVAL: Duration = Duration::from_millis(50);
const CALM_INTERVAL: Duration = Duration::from_millis(500);

pub struct Monitor {
    started_at: Duration,
    answered_at: Duration,
    view: Option<Arc<NodeView>>,
    has_killed_server: bool,

    sync_permit: SyncPermit,
    write_block: WriteBlock,
    eligibility: FailoverEligibility,
    in_single_shard: bool,
    /// Absent while they are unknown.
    restrictions: Option<(Restrictions, Arc<Settings>)>,
    /// The settings that are due once the server has loaded its files.
    after_loading: Option<Values>,
    /// The primary that has replaced this one.
    to_meet: Option<IpAddr>,
    source_permit: SourcePermit,
    tenures: Tenures,
    readiness: Readiness,
    memory: Memory,
    snapshots: Snapshots,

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
}

impl Monitor {
    /// `kind` is what it would mean if the server turned out to own slots.
    pub fn start_server(
        context: &mut Context,
        start: Start,
        kind: PromotionKind,
        files: &DataFiles,
    ) -> Self {
        let (now, config) = (context.now.elapsed, &context.config);
        let loading =
            files.loading(&context.persisted, &config.settings, config.node.replication_mode);
        let monitor = Self {
            started_at: now,
            answered_at: now,
            view: None,
            has_killed_server: false,
            sync_permit: SyncPermit::at(start, config.node.replication_mode),
            write_block: WriteBlock::at(start),
            eligibility: FailoverEligibility::default(),
            in_single_shard: true,
            restrictions: None,
            snapshots: Snapshots::new(&loading.afterwards),
            after_loading: Some(loading.afterwards),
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
        settings.extend(loading.during);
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

    pub fn started_at(&self) -> Duration {
        self.started_at
    }

    pub fn has_killed_server(&self) -> bool {
        self.has_killed_server
    }

    pub fn wake_at(&self, context: &Context) -> Option<Duration> {
        let write_lease_ends =
            Some(context.commands.write_lease_ends).filter(|end| !context.has_come(*end));
        let due = write_lease_ends.map_or(self.next_round, |end| end.min(self.next_round));
        self.open.is_none().then_some(due.max(self.not_before))
    }

    pub fn handle(&mut self, context: &mut Context, event: Event) {
        let now = context.now.elapsed;
        match event {
            Event::OperatorCalled => self.next_round = now,
            Event::SourceChecked { has_our_writes } => {
                self.source_permit.note_check(has_our_writes, now);
                self.next_round = now;
            }
            Event::PeerAnswered(reply) => self.readiness.note_primary(&context.config, &reply),
            Event::ServerReplied(reply) => match (self.open.take(), reply) {
                (Some(Task::Observe), Reply::View(view)) => self.observed(context, view),
                (Some(task), Reply::Done) => self.done(context, task),
                // Another fork is at work, which is no reason to skip the rest.
                (Some(Task::SaveSnapshot), _) => {}
                _ => self.failed(context),
            },
            _ => {}
        }
    }

    pub fn advance(&mut self, context: &mut Context) {
        if self.open.is_some() || !context.has_come(self.not_before) {
            return;
        }
        let (wanted, settings) = (self.wanted_restrictions(context), &context.config.settings);
        // They are taken out first, because a lost reply leaves them unknown.
        self.restrictions.take_if(|(applied, of)| *applied != wanted || !Arc::ptr_eq(of, settings));
        self.open = match self.restrictions {
            None => Some(Task::Restrict(wanted, settings.clone())),
            Some(_) => self
                .queue
                .pop_front()
                .or_else(|| context.has_come(self.next_round).then_some(Task::Observe)),
        };
        let request = match &self.open {
            None => return,
            Some(Task::Restrict(restrictions, settings)) => {
                Request::Configure(restrictions.values(settings))
            }
            Some(Task::Observe) => {
                self.next_round = context.now.elapsed + CALM_INTERVAL;
                Request::Observe
            }
            Some(Task::EndLoading(values) | Task::FitMemory(values)) => {
                Request::Configure(values.clone())
            }
            Some(Task::LoadAccess(view)) => Request::LoadAccess {
                view: view.clone(),
                serves_replicas: self.lets_replicas_in(),
                may_sync_from_source: self.source_permit.allows_sync(context, view),
            },
            Some(Task::Meet(ip)) => Request::Meet(*ip),
            Some(Task::SaveSnapshot) => Request::SaveSnapshot,
        };
        context.emit(Effect::AskServer(request));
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
        let has_write_lease = !context.has_come(context.commands.write_lease_ends);
        let is_replaced = self.sync_permit == SyncPermit::Replaced;
        Restrictions {
            fence: (self.in_single_shard && node.members > 1)
                .then_some(!(has_write_lease || node.unfenced)),
            // A single shard with no replicas has neither a quorum nor a fence to stop a replaced primary.
            blocks_writes: self.write_block != WriteBlock::Lifted || is_replaced,
            // The Service still leads to a primary that has restarted, and it must not say that keys are missing.
            blocks_stale_reads: node.replication_mode && !self.serves_replicas(),
            blocks_elections: !node.replication_mode
                && self.eligibility == FailoverEligibility::Ineligible,
        }
    }

    fn observed(&mut self, context: &mut Context, view: Arc<NodeView>) {
        (self.answered_at, context.status.hung) = (context.now.elapsed, false);
        let is_loaded = view.info.loading.is_none();
        if let Some(values) = self.after_loading.clone().filter(|_| is_loaded) {
            if !values.is_empty() {
                return self.queue.push_back(Task::EndLoading(values));
            }
            self.end_loading(context);
        }
        if self.memory.lacks_room_to_sync(&context.config, &view)
            && context.status.phase != Phase::Stopping
        {
            self.has_killed_server = true;
            context.emit(Effect::KillServer);
        }
        if view.info.upstream.is_some_and(|link| link.syncing) {
            context.persisted.note_full_sync(context.now.wall);
        }
        if !is_loaded {
            self.tenures.observe_loading(&view);
            return self.readiness.publish(context, &view, self.serves_replicas());
        }
        let is_confirmed = std::mem::take(&mut context.commands.is_confirmed_primary);
        self.sync_permit =
            if is_confirmed { SyncPermit::Granted } else { self.sync_permit.after(&view) };
        if is_confirmed || view.follows().is_some() {
            context.set_role_unconfirmed(false);
        }
        self.queue.push_back(Task::LoadAccess(view));
    }

    fn done(&mut self, context: &mut Context, task: Task) {
        match task {
            Task::Restrict(restrictions, settings) => {
                self.restrictions = Some((restrictions, settings))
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
            Task::Observe => {}
        }
    }

    fn end_loading(&mut self, context: &mut Context) {
        let config = &context.config;
        self.after_loading = None;
        context.persisted.databases = Some(config.settings.databases(config.node.replication_mode));
    }

    /// Only now that the server has its users may status say that it serves replicas, or may it take writes.
    fn conclude_round(&mut self, context: &mut Context, view: Arc<NodeView>) {
        let serves_replicas = self.serves_replicas();
        let awaited_data = !std::mem::replace(&mut context.status.serves_replicas, serves_replicas);
        context.status.files.take_if(|_| serves_replicas);
        context.status.gave_up_slots &= !serves_replicas;
        context.status.detail.take_if(|_| view.info.uptime_seconds >= HEALTHY_RUN.as_secs());
        self.tenures.observe(context, &view, self.sync_permit == SyncPermit::Replaced);
        // Until then the saved state describes the files, which say more than the server does.
        if serves_replicas || !view.info.standalone {
            // A small full sync fits between two looks: since the last one, or before the next.
            context.persisted.aof_behind |= awaited_data;
            context.persisted.observe(&view.info, context.now.wall);
            context.persisted.aof_behind |= self.sync_permit == SyncPermit::Pending;
        }
        self.write_block = self.write_block.after(&view);
        let status = &mut context.status;
        if let Some(tenure) =
            status.tenure.as_ref().filter(|_| self.write_block == WriteBlock::Lifted)
        {
            status.last_writable_tenure = Some(tenure.id.clone());
        }
        self.eligibility = self.eligibility.after(&view);
        // A single shard has no quorum to lose, so its primary must stop when it loses its replicas.
        self.in_single_shard = view.nodes.owners().count() <= 1;
        self.readiness.publish(context, &view, serves_replicas);

        self.queue.extend(self.to_meet.map(Task::Meet));
        self.queue.extend(
            self.snapshots.is_due(context, view.info.persistence).then_some(Task::SaveSnapshot),
        );
        self.queue.extend(self.memory.changes(&context.config, &view).map(Task::FitMemory));
        // Anything else that is urgent comes from the operator, whose calls begin a round.
        if matches!(self.write_block, WriteBlock::AwaitingQuorum(_))
            || context.status.phase == Phase::Stopping
        {
            self.next_round = self.next_round.min(context.now.elapsed + BUSY_INTERVAL);
        }
        self.view = Some(view);
    }

    fn failed(&mut self, context: &mut Context) {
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
