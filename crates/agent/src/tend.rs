//! Looks after one run of the server: readiness, admission, the fence, and changes to the mounted files.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use tokio::sync::watch;
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{Phase, Tenure, port};
use valkey_topology::guard::{
    Admission, Candidacy, Probation, PromotionKind, PromotionTracker, Start, readiness,
};
use valkey_topology::{NodeView, Operation};

use crate::access::{Values, switch};
use crate::agent::Agent;
use crate::fence::{self, Standing};
use crate::memory::Memory;
use crate::mounted::Mounted;
use crate::peers;
use crate::reload::{InForce, configure};
use crate::saving::Saving;
use crate::supervisor::HEALTHY_RUN;
use crate::users::Users;

const TIMEOUT: Duration = Duration::from_secs(2);
const HUNG_AFTER: Duration = Duration::from_secs(3);
const BUSY_TICK: Duration = Duration::from_millis(50);
const CALM_TICK: Duration = Duration::from_millis(500);
/// A link that holds this long ends a series of sync attempts.
const STABLE_LINK: Duration = Duration::from_secs(10);

pub struct Tender<'a> {
    agent: &'a Agent,
    views: watch::Sender<Option<NodeView>>,
    files: InForce,
    admission: Admission,
    probation: Probation,
    candidacy: Candidacy,
    is_lone: bool,
    fence: Option<fence::Values>,
    /// The settings that are due once the server has loaded its files.
    after_loading: Option<Values>,
    memory: Memory,
    saving: Saving,
    to_meet: Option<IpAddr>,
    promotions: PromotionTracker,
    tenures: u32,
    /// The replication ID that the files were written under.
    on_disk: Option<String>,
    answered_at: Instant,
    connected_at: Instant,
    unlinked_at: Instant,
    copying: bool,
}

impl<'a> Tender<'a> {
    pub fn new(
        agent: &'a Agent,
        in_force: Arc<Mounted>,
        users: Users,
        start: &Start,
        promotion: PromotionKind,
        after_loading: Values,
    ) -> Self {
        Self {
            agent,
            views: watch::Sender::new(None),
            admission: Admission::at(start),
            probation: Probation::at(start),
            candidacy: Candidacy::default(),
            is_lone: true,
            fence: None,
            files: InForce::new(in_force, users),
            saving: match after_loading.get("appendonly") == Some(&switch(false)) {
                true => Saving::after_loading_aof(),
                false => Saving::default(),
            },
            after_loading: Some(after_loading),
            memory: Memory::default(),
            to_meet: if let Start::Rejoin { primary } = start { Some(*primary) } else { None },
            promotions: PromotionTracker::new(promotion),
            tenures: 0,
            on_disk: agent.data.notes().position.clone().map(|position| position.replication_id),
            answered_at: Instant::now(),
            connected_at: Instant::now(),
            unlinked_at: Instant::now(),
            copying: false,
        }
    }

    /// The latest view of the server since it finished loading.
    pub fn views(&self) -> watch::Receiver<Option<NodeView>> {
        self.views.subscribe()
    }

    pub async fn run(mut self) -> Infallible {
        let mut last_complaint = String::new();
        loop {
            let Err(error) = self.connect_and_tend().await;
            let complaint = format!("{error:#}");
            // A replica that stayed Ready would let a drain take the one copy that works.
            if self.answered_at.elapsed() > HUNG_AFTER {
                self.agent.board.lock().status.hung = true;
                self.agent.board.set_unready(Some("the server does not answer".to_owned()));
            }
            if error.downcast_ref() != Some(&Error::Refused) && complaint != last_complaint {
                tracing::warn!("cannot tend the server: {complaint}");
                last_complaint = complaint;
            }
            tokio::time::sleep(BUSY_TICK).await;
        }
    }

    async fn connect_and_tend(&mut self) -> Result<Infallible> {
        let address = SocketAddr::new(self.agent.pod.ip, port::TLS);
        let server = Arc::new(Node::connect(address, &self.files.mounted.access, TIMEOUT).await?);
        self.agent.server.send_replace(Some(server.clone()));
        loop {
            self.hold_fence(&server).await?;
            let view = server.observe().await?;
            self.answered_at = Instant::now();
            self.agent.board.lock().status.hung = false;
            let is_loading = view.info.loading.is_some();
            if !is_loading && self.end_loading(&server).await? {
                continue;
            }
            if self.memory.lacks_room_to_sync(&self.agent.pod, &self.agent.settings(), &view) {
                self.agent.lacks_room_to_sync.notify_waiters();
            }
            if !is_loading {
                self.admit(&server, &view).await?;
                self.record(&view);
                self.probation = self.probation.after(&view);
                self.candidacy = self.candidacy.after(&view);
                self.is_lone = view.sees_single_shard();
                self.hold_fence(&server).await?;
            }
            let is_cut_off = view.is_cut_off()
                && (!view.info.standalone
                    || !view.info.is_synced_replica()
                    || peers::is_primary_up(&self.files.mounted, &view).await);
            self.judge(&view, is_cut_off);
            if !is_loading {
                self.adjust(&server, &view).await?;
                self.views.send_replace(Some(view));
            }
            // Anything else that is urgent comes from the operator, whose calls cut the rest short.
            let is_urgent = matches!(self.probation, Probation::Restarted(_))
                || self.agent.board.status().phase == Phase::Stopping;
            let tick = if is_urgent && !is_loading { BUSY_TICK } else { CALM_TICK };
            let grant = Some(self.agent.board.grant_left()).filter(|left| !left.is_zero());
            self.agent.board.rest(grant.map_or(tick, |left| left.min(tick))).await;
        }
    }

    /// Says whether that has changed any setting, which outdates the view.
    async fn end_loading(&mut self, server: &Node) -> Result<bool> {
        let Some(values) = &self.after_loading else { return Ok(false) };
        let has_changes = !values.is_empty();
        if has_changes {
            configure(server, values).await?;
        }
        self.after_loading = None;
        let databases = self.agent.settings().databases(self.files.mounted.config.replication_mode);
        self.agent.data.notes().databases = Some(databases);
        Ok(has_changes)
    }

    async fn hold_fence(&mut self, server: &Node) -> Result<()> {
        let standing = Standing {
            probation: self.probation,
            candidacy: self.candidacy,
            in_single_shard: self.is_lone,
            granted: !self.agent.board.grant_left().is_zero(),
            serves_replicas: self.admission == Admission::Admitted,
        };
        let wanted = fence::values(&self.agent.settings(), &self.files.mounted.config, standing);
        // Taken out first: if the reply is lost, the values are unknown.
        if self.fence.take().as_ref() != Some(&wanted) {
            server
                .configure(&wanted.each_ref().map(|(name, value)| (*name, value.as_str())))
                .await?;
        }
        self.fence = Some(wanted);
        Ok(())
    }

    /// Opens the server to replicas when it is due, and loads new mounted files.
    async fn admit(&mut self, server: &Node, view: &NodeView) -> Result<()> {
        let ordered = std::mem::take(&mut self.agent.board.lock().admit);
        self.admission = if ordered { Admission::Admitted } else { self.admission.after(view) };
        if ordered || view.follows().is_some() {
            self.agent.set_role_unconfirmed(false);
        }
        let serves_replicas = self.admission == Admission::Admitted;
        self.files.load(self.agent, server, view, serves_replicas).await?;
        let status = &mut self.agent.board.lock().status;
        status.serves_replicas = serves_replicas;
        status.files.take_if(|_| serves_replicas);
        Ok(())
    }

    fn record(&mut self, view: &NodeView) {
        let (info, status) = (&view.info, &mut self.agent.board.lock().status);
        // A superseded primary still claims its slots, but does not reign.
        if let Some(promotion) = (self.admission != Admission::Superseded)
            .then(|| self.promotions.observe(view))
            .flatten()
        {
            tracing::info!(?promotion, "this node is primary");
            let _else_the_operator_promotes_it = std::fs::write(self.agent.pod.reign_marker(), "");
            self.tenures += 1;
            let continues = match promotion {
                PromotionKind::CleanRestart | PromotionKind::CrashRestart => self.on_disk.clone(),
                _ => Some(info.previous_replication_id.clone()),
            };
            status.tenure = Some(Tenure {
                id: format!("{:.8}-{}", info.run_id, self.tenures),
                promotion,
                continues,
            });
        } else if !view.owns_slots() {
            status.tenure = None;
        }

        if info.uptime_seconds >= HEALTHY_RUN.as_secs() {
            status.detail = None;
        }

        // Until then the notes describe the files, which say more of it than the server does.
        if info.standalone && self.admission != Admission::Admitted {
            return;
        }
        self.agent.data.notes().observe(info, SystemTime::now());
    }

    /// Publishes readiness, and counts sync attempts.
    fn judge(&mut self, view: &NodeView, is_cut_off: bool) {
        if !is_cut_off {
            self.connected_at = Instant::now();
        }
        let is_copying = view.info.upstream.is_some_and(|upstream| upstream.syncing);
        if is_copying {
            // The file is rewritten only after the copy has been loaded.
            let mut notes = self.agent.data.notes();
            notes.aof_behind = true;
            notes.end_aof(SystemTime::now());
        }
        let was_copying = std::mem::replace(&mut self.copying, is_copying);
        if view.info.upstream.is_some_and(|upstream| !upstream.linked) {
            self.unlinked_at = Instant::now();
        }
        let stable = self.unlinked_at.elapsed() > STABLE_LINK;
        let attempts =
            self.agent.board.lock().status.sync_attempts + u32::from(is_copying && !was_copying);
        self.agent.board.lock().status.sync_attempts = if stable { 0 } else { attempts };

        let verdict =
            readiness(view, self.admission == Admission::Admitted, self.connected_at.elapsed());
        self.agent.board.set_unready(verdict.err().map(|why| why.to_string()));
    }

    async fn adjust(&mut self, server: &Node, view: &NodeView) -> Result<()> {
        if let Some(ip) = self.to_meet {
            server.run(&Operation::Meet { ip, port: port::TLS, bus_port: port::BUS }).await?;
            self.to_meet = None;
        }
        self.saving.keep_up(server, view.info.persistence, self.agent.pod.persistent).await?;
        self.memory.adjust(self.agent, &self.files.mounted.config, server, view).await
    }
}
