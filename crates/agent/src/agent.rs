//! What every part of the agent shares: the state machine, and what only I/O can know.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use valkey_operator_agent_core::{self as core, Config, Event, Now};
use valkey_operator_client::Node;
use valkey_operator_contract::{
    AgentStatus, DryRun, DryRunRequest, Kill, MemoryPressure, Roles, Served, Settings,
    SourceStatus, file,
};

use crate::data_dir::DataDir;
use crate::mounted::{self, Mounted};
use crate::pod::Pod;

/// Trouble that comes and goes stays in the status for this long.
const REPORTED: Duration = Duration::from_secs(300);

pub struct Agent {
    pub pod: Pod,
    pub data: DataDir,
    /// The last connection that was made to the server.
    pub server: watch::Sender<Option<Arc<Node>>>,
    /// Whether the pod is ready. It is absent until the pod has been.
    pub is_ready: watch::Sender<Option<bool>>,
    /// As of the last event.
    pub roles: watch::Sender<Roles>,
    /// Settings that wait for their dry run, or are having it.
    pub dry_run_request: watch::Sender<Option<DryRunRequest>>,
    started: Instant,
    core: Mutex<core::Agent>,
    report: Mutex<Report>,
    events: mpsc::UnboundedSender<Event>,
    files: watch::Sender<Files>,
}

#[derive(Clone)]
pub struct Files {
    mounted: Arc<Mounted>,
    /// Those in force. The mounted ones follow, once the operator has seen that these work.
    settings: Arc<Settings>,
}

/// The part of the status that the state machine does not know.
#[derive(Clone, Default)]
pub struct Report {
    pub revision: String,
    pub dry_run: Option<DryRun>,
    pub set_aside: Option<String>,
    pub source: Option<SourceStatus>,
    pub refused_users: std::collections::BTreeMap<String, String>,
    pub certificate: Option<Served>,
    pub oom_kill: Option<Kill>,
    /// Each with when it last held, like the next.
    pub memory_pressure: Option<(MemoryPressure, Instant)>,
    pub throttled_at: Option<Instant>,
}

impl Files {
    pub fn config(&self, pod: &Pod) -> Config {
        Config {
            node: self.mounted.config.clone(),
            settings: self.settings.clone(),
            me: self.mounted.me,
            ip: pod.ip,
            namespace: pod.namespace.clone(),
            has_volume: pod.persistent,
            grace: pod.grace,
            memory_bytes: pod.memory_bytes,
        }
    }
}

impl Agent {
    /// Also returns the events that its parts [send](Self::send).
    pub fn open() -> Result<(Arc<Self>, mpsc::UnboundedReceiver<Event>)> {
        let pod = Pod::from_environment()?;
        let files = Files {
            mounted: Arc::new(Mounted::read(&pod)?),
            settings: Arc::new(Settings(mounted::text(&pod, file::SETTINGS)?)),
        };
        let (data, started) = (DataDir::open(&pod.data, &pod.run)?, Instant::now());
        let boot =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let was_primary = pod.was_primary_marker().exists();
        let core =
            core::Agent::new(now(started), boot, files.config(&pod), data.saved(), was_primary);
        let (events, received) = mpsc::unbounded_channel();
        let agent = Self {
            pod,
            data,
            server: watch::Sender::default(),
            is_ready: watch::Sender::default(),
            roles: watch::Sender::default(),
            dry_run_request: watch::Sender::default(),
            started,
            core: Mutex::new(core),
            report: Mutex::default(),
            events,
            files: watch::Sender::new(files),
        };
        Ok((Arc::new(agent), received))
    }

    pub fn now(&self) -> Now {
        now(self.started)
    }

    /// Only the driver may call `handle`, because it carries out the effects.
    pub fn core(&self) -> MutexGuard<'_, core::Agent> {
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, event: Event) {
        let _the_driver_has_ended = self.events.send(event);
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> AgentStatus {
        let (report, status) = (self.report().clone(), self.core().status(self.now()));
        AgentStatus {
            pod_uid: self.pod.identity.uid.clone(),
            settings: self.settings().digest(),
            revision: report.revision,
            dry_run: report.dry_run,
            set_aside: report.set_aside,
            source: report.source,
            refused_users: report.refused_users,
            certificate: report.certificate,
            last_kill: status
                .last_kill
                .into_iter()
                .chain(report.oom_kill)
                .max_by_key(|kill| kill.unix_seconds),
            memory_pressure: report
                .memory_pressure
                .filter(|(_, time)| time.elapsed() < REPORTED)
                .map(|(pressure, _)| pressure),
            is_throttled: report.throttled_at.is_some_and(|time| time.elapsed() < REPORTED),
            ..status
        }
    }

    pub fn note_memory_pressure(&self, pressure: MemoryPressure) {
        let last = &mut self.report().memory_pressure;
        if last.is_none_or(|(graver, time)| pressure >= graver || time.elapsed() >= REPORTED) {
            *last = Some((pressure, Instant::now()));
        }
    }

    /// Blocks until the state is on disk, or cannot be.
    pub fn save_state(&self) {
        self.data.save(|files| {
            let mut core = self.core();
            core.note_files(files);
            core.persisted().clone()
        });
    }

    pub fn watch_files(&self) -> watch::Receiver<Files> {
        self.files.subscribe()
    }

    pub fn mounted(&self) -> Arc<Mounted> {
        self.files.borrow().mounted.clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.files.borrow().settings.clone()
    }

    pub fn adopt(&self, settings: Settings) {
        self.files.send_modify(|files| files.settings = Arc::new(settings));
    }

    /// Unusable new files leave the old ones in force, and the operator sees the revision lag.
    pub fn refresh_mounted(&self) {
        match self.mounted().newer(&self.pod) {
            Ok(None) => {}
            Ok(Some(newer)) => self.files.send_modify(|files| files.mounted = Arc::new(newer)),
            Err(error) => tracing::warn!("keeping the old configuration: {error:#}"),
        }
    }
}

fn now(started: Instant) -> Now {
    Now { elapsed: started.elapsed(), wall: SystemTime::now() }
}
