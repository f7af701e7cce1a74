//! The state machine: it starts the server, starts it again when it dies, and stops it on SIGTERM.

use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::{AGENT_VERSION, AgentStatus, Command, Notice, Phase, Roles};
use valkey_topology::NodeView;

use crate::commands::{self, Commands};
use crate::config::{Config, Now};
use crate::context::Context;
use crate::data_files::DataFiles;
use crate::effect::Effect;
use crate::event::{Damage, Event, Exit};
use crate::forwarding::Forwarding;
use crate::linger::Linger;
use crate::monitor::{HEALTHY_RUN, Monitor, NotReady};
use crate::persisted::PersistedState;
use crate::shutdown::Shutdown;
use crate::start::Startup;

/// The kubelet's back-off reaches minutes, so the agent restarts the server itself, after these
/// pauses. When they run out it exits, which puts the server's last words in the pod's status.
const RESTART_PAUSES_MS: [u64; 5] = [0, 0, 100, 300, 1000];

pub struct Agent {
    context: Context,
    state: State,
    /// Runs of the server in a row that have ended early.
    failed_runs: usize,
}

enum State {
    Starting(Box<Startup>),
    Running(Box<Monitor>),
    Stopping(Box<Monitor>, Shutdown),
    Stopped(Linger),
    Exited,
}

impl Agent {
    /// `boot` must differ for each process. `was_primary` tells whether [`Effect::MarkWasPrimary`] has happened in this pod.
    pub fn new(
        now: Now,
        boot: u64,
        config: Config,
        persisted: PersistedState,
        was_primary: bool,
    ) -> Self {
        let context = Context {
            config,
            now,
            persisted,
            was_primary,
            status: AgentStatus { boot, phase: Phase::Deciding, ..AgentStatus::default() },
            unready: Some(NotReady::NotRunning),
            commands: Commands::default(),
            own_lease_ends: Duration::ZERO,
            forwarding: Forwarding::new(was_primary),
            follows: None,
            stall_noticed_at: None,
            primary_noticed_at: None,
            has_terminated_server: false,
            effects: Vec::new(),
        };
        Self {
            context,
            state: State::Starting(Startup::new(now.elapsed, None, None).into()),
            failed_runs: 0,
        }
    }

    pub fn handle(&mut self, now: Now, event: Event) -> Vec<Effect> {
        let context = &mut self.context;
        context.now = now;
        self.state = match (std::mem::replace(&mut self.state, State::Exited), event) {
            (state, Event::ConfigChanged(config)) => {
                context.persisted.note_settings(
                    &context.config.settings,
                    &config.settings,
                    now.wall,
                );
                context.config = config;
                state
            }
            (state, Event::DiskMeasured(usage)) => {
                context.status.disk = Some(usage);
                state
            }
            (State::Starting(mut startup), Event::Terminate) if startup.may_hand_over() => {
                startup.stop_after_hand_over(now.elapsed);
                State::Starting(startup)
            }
            (State::Starting(_), Event::Terminate) => exit(context, None),
            (State::Starting(mut startup), event) => match startup.handle(context, event) {
                Some(monitor) => State::Running(monitor.into()),
                None => State::Starting(startup),
            },
            (State::Running(monitor), Event::Terminate) => {
                let shutdown = Shutdown::begin(context, monitor.view().cloned());
                State::Stopping(monitor, shutdown)
            }
            (State::Running(monitor), Event::ServerExited(ended)) => self.restart(&monitor, ended),
            (State::Stopping(monitor, shutdown), Event::ServerExited(ended)) => {
                shutdown.finish(context, monitor.view().map(Arc::as_ref), &ended);
                stopped(context, &monitor, &shutdown, ended)
            }
            (State::Stopped(mut linger), event) => {
                linger.handle(context, event);
                State::Stopped(linger)
            }
            (
                State::Stopping(monitor, mut shutdown),
                event @ (Event::Surveyed(_) | Event::PromotionEnded(_)),
            ) if !context.config.node.replication_mode => {
                shutdown.handle(context, event);
                State::Stopping(monitor, shutdown)
            }
            (mut state, event) => {
                if let State::Running(monitor) | State::Stopping(monitor, _) = &mut state {
                    monitor.handle(context, event);
                }
                state
            }
        };
        self.advance();
        std::mem::take(&mut self.context.effects)
    }

    /// When [`Event::Timer`] is due, if no other event comes first.
    pub fn wake_at(&self) -> Option<Duration> {
        match &self.state {
            State::Starting(startup) => startup.wake_at(),
            State::Running(monitor) => monitor.wake_at(),
            State::Stopping(monitor, shutdown) => {
                monitor.wake_at().into_iter().chain([shutdown.wake_at(&self.context)]).min()
            }
            State::Stopped(linger) => Some(linger.wake_at(&self.context)),
            State::Exited => None,
        }
    }

    /// Says whether the command applies. Send [`Event::OperatorCalled`] afterwards.
    pub fn accept(&mut self, now: Now, command: Command) -> bool {
        self.context.now = now;
        commands::accept(&mut self.context, command)
    }

    /// Says whether this agent agrees. Send [`Event::PeerCalled`] afterwards.
    pub fn hear(&mut self, now: Now, notice: Notice) -> bool {
        self.context.now = now;
        commands::hear(&mut self.context, notice)
    }

    /// The fields that only a driver can know are left empty.
    pub fn status(&self, now: Now) -> AgentStatus {
        let context = &self.context;
        let write_lease_left = context.commands.write_lease_ends.saturating_sub(now.elapsed);
        AgentStatus {
            version: AGENT_VERSION,
            member: Some(context.config.me),
            own_lease_left_ms: context.own_lease_ends.saturating_sub(now.elapsed).as_millis()
                as u64,
            known_primary: context.persisted.known_primary,
            forwards_clients: context.forwarding.awaits_operator(),
            hears_stalled_primary: context.hears_stalled_primary(),
            clock_ms: now.elapsed.as_millis() as u64,
            write_lease_left_ms: write_lease_left.as_millis() as u64,
            role_unconfirmed: context.persisted.role_unconfirmed,
            single_pod: context.config.is_single_pod(),
            ..context.status.clone()
        }
    }

    /// For Sentinel clients.
    pub fn roles(&mut self, now: Now) -> Roles {
        self.context.now = now;
        match &self.state {
            State::Running(monitor) | State::Stopping(monitor, _) => monitor.roles(&self.context),
            State::Starting(_) | State::Stopped(_) | State::Exited => Roles::default(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.context.unready.is_none()
    }

    pub fn may_resync(&self) -> bool {
        self.context.commands.may_resync
    }

    /// The latest view of the server since it finished loading.
    pub fn view(&self) -> Option<&Arc<NodeView>> {
        match &self.state {
            State::Running(monitor) | State::Stopping(monitor, _) => monitor.view(),
            State::Starting(_) | State::Stopped(_) | State::Exited => None,
        }
    }

    /// A driver saves this about once a second, and on [`Effect::SaveState`].
    pub fn persisted(&self) -> &PersistedState {
        &self.context.persisted
    }

    /// A driver calls this before it saves.
    pub fn note_files(&mut self, files: &DataFiles) {
        files.note_newer_snapshot(&mut self.context.persisted);
    }

    fn advance(&mut self) {
        let context = &mut self.context;
        if let State::Starting(startup) = &mut self.state {
            context.forward_clients();
            if let Some(monitor) = startup.advance(context) {
                self.state = State::Running(monitor.into());
            } else if let Some(told_to_stop_at) = startup.has_ended() {
                self.state = State::Stopped(Linger::begin(context, told_to_stop_at, false));
            }
        }
        match &mut self.state {
            State::Running(monitor) => monitor.advance(context),
            State::Stopping(monitor, shutdown) => {
                // The server may wait for a replica before it exits, and the fence must hold meanwhile.
                monitor.advance(context);
                shutdown.advance(context, monitor.view(), monitor.is_switching_over());
            }
            State::Stopped(linger) => {
                if linger.advance(context) {
                    self.state = exit(context, None);
                }
            }
            State::Starting(_) | State::Exited => {}
        }
    }

    fn restart(&mut self, monitor: &Monitor, mut ended: Exit) -> State {
        let context = &mut self.context;
        // A source that does not answer INFO can send a snapshot that would crash every later start too.
        if context.config.node.source.is_some() && ended.lacked_databases {
            context.emit(Effect::DiscardSnapshot);
        }
        if let Some(cause) = monitor.killed_because() {
            cause.clone_into(&mut ended.cause);
        }
        tracing::warn!("{}", ended.cause);
        // It has read no data file, so its complaints were about its sync.
        ended.damage.take_if(|it| context.status.has_unloaded_files && *it != Damage::NodesFile);
        context.status.has_skipped_load_in_vain =
            std::mem::take(&mut context.status.has_unloaded_files);
        context.enter(Phase::Deciding, Some(ended.cause.clone()));
        context.set_unready(Some(NotReady::NotRunning));
        let ran_well = context.since(monitor.started_at()) > HEALTHY_RUN;
        self.failed_runs = if ran_well { 0 } else { self.failed_runs + 1 };
        match RESTART_PAUSES_MS.get(self.failed_runs) {
            Some(&pause) => {
                let due = context.now.elapsed + Duration::from_millis(pause);
                State::Starting(Startup::new(due, Some(ended), monitor.view().cloned()).into())
            }
            None => exit(context, Some(ended.cause)),
        }
    }
}

/// A primary that dies while its pod is stopping is still replaced first.
fn stopped(context: &mut Context, monitor: &Monitor, shutdown: &Shutdown, ended: Exit) -> State {
    let (view, has_died) = (monitor.view(), !ended.succeeded);
    let mut startup = Startup::new(context.now.elapsed, Some(ended), view.cloned());
    if has_died && startup.may_hand_over() {
        context.enter(Phase::Deciding, None);
        startup.stop_after_hand_over(shutdown.began());
        return State::Starting(startup.into());
    }
    let was_fenced_replica =
        context.status.is_fenced && view.is_some_and(|view| view.follows().is_some());
    State::Stopped(Linger::begin(context, shutdown.began(), was_fenced_replica))
}

fn exit(context: &mut Context, cause: Option<String>) -> State {
    context.emit(Effect::Exit(cause));
    State::Exited
}
