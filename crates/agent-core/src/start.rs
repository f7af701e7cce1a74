//! The procedure that runs before every start of the server.

mod hand_over;
mod rules;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::timing::{CLEAN_START_SURVEY, VOTE_TIMEOUT};
use valkey_operator_contract::{DataState, Phase, PromotionKind};
use valkey_topology::{ClusterNodes, Failover, NodeEntry, NodeId, NodeView, Role};

use self::hand_over::Succession;
pub use self::rules::Start;
use self::rules::{StartBlocker, StartFacts, Verdict, decide_start};
use crate::context::Context;
use crate::data_files::{DataFiles, FileKind};
use crate::effect::{Effect, HandOver, Promotion};
use crate::event::{Damage, Event, Exit, PromotionOutcome, Volume};
use crate::monitor::{Monitor, NotReady};
use crate::peers::{Peer, Survey};
use crate::siblings::SiblingSurvey;
use crate::skipped_load::SkippedLoad;

const RETRY: Duration = Duration::from_millis(250);
const LACKS_ID: &str = "its volume has data and no nodes.conf; if mode Replication wrote it, create the resource in that mode";

pub struct Startup {
    /// What the last run refused, and why that ended.
    damage: Option<Damage>,
    last_exit: Option<String>,
    last_view: Option<Arc<NodeView>>,
    /// In Replication mode, once it is decided, with the addresses of the siblings that answered.
    succession: Option<(Succession, Vec<IpAddr>)>,
    volume: Option<Volume>,
    /// Files can change while the start is blocked.
    is_volume_outdated: bool,
    vote_failed: bool,
    has_warned_of_namespace: bool,
    /// When it began, and so about when the last run ended.
    began: Duration,
    /// No server starts after that.
    told_to_stop_at: Option<Duration>,
    has_no_promotion_left: bool,
    /// Absent while a reply is awaited.
    next_attempt: Option<Duration>,
}

impl Startup {
    pub fn new(due: Duration, last_run: Option<Exit>, last_view: Option<Arc<NodeView>>) -> Self {
        Self {
            last_view,
            succession: None,
            damage: last_run.as_ref().and_then(|exit| exit.damage),
            last_exit: last_run.map(|exit| exit.cause),
            volume: None,
            is_volume_outdated: false,
            vote_failed: false,
            has_warned_of_namespace: false,
            began: due,
            told_to_stop_at: None,
            has_no_promotion_left: false,
            next_attempt: Some(due),
        }
    }

    /// Whether this agent has seen its server die as a primary.
    pub fn may_hand_over(&self) -> bool {
        self.last_view.as_deref().is_some_and(NodeView::owns_slots)
    }

    pub fn stop_after_hand_over(&mut self, told_to_stop_at: Duration) {
        self.told_to_stop_at.get_or_insert(told_to_stop_at);
    }

    /// When the agent was told to stop, once it has no replica left to promote.
    pub fn has_ended(&self) -> Option<Duration> {
        self.told_to_stop_at.filter(|_| self.has_no_promotion_left)
    }

    pub fn wake_at(&self) -> Option<Duration> {
        self.next_attempt
    }

    /// Returns the server's monitor once it has been started, like the next.
    pub fn handle(&mut self, context: &mut Context, event: Event) -> Option<Monitor> {
        let now = context.now.elapsed;
        match event {
            Event::VolumeInspected(volume) => {
                let nodes = volume.nodes.filter(|_| !context.config.node.replication_mode);
                (self.volume, self.next_attempt) = (Some(Volume { nodes, ..*volume }), Some(now));
                self.is_volume_outdated = false;
                // Files that are being mended by hand count only in the next container.
                context.status.damaged |= self.is_damaged(context);
            }
            Event::Surveyed(survey) => return self.decide(context, &survey.peers()),
            Event::SiblingsAnswered(survey) => self.choose_successor(context, &survey),
            Event::PromotionEnded(outcome) if context.config.node.replication_mode => {
                // After any other outcome the successor stays named, because it may have been promoted.
                if let (
                    PromotionOutcome::Won,
                    Some((Succession::Promote { replica, .. }, siblings)),
                    Some(known),
                ) = (outcome, &self.succession, context.known_primary())
                {
                    if known.successor.is_some() {
                        context.announce_primary(known.handed_over(), siblings);
                    }
                    context.forwarding.note_primary(*replica, now);
                }
                self.next_attempt = Some(now);
            }
            Event::PromotionEnded(outcome) => {
                self.vote_failed |= outcome == PromotionOutcome::NotWon;
                self.next_attempt =
                    Some(if outcome == PromotionOutcome::NotAsked { now + RETRY } else { now });
            }
            Event::OperatorCalled if context.commands.may_start => {
                self.next_attempt = self.next_attempt.map(|_| now);
            }
            _ => {}
        }
        None
    }

    pub fn advance(&mut self, context: &mut Context) -> Option<Monitor> {
        self.next_attempt.take_if(|due| context.has_come(*due))?;
        // The operator replaces credentials that were copied with the namespace.
        if context.config.is_of_another_namespace() {
            if !std::mem::replace(&mut self.has_warned_of_namespace, true) {
                tracing::warn!(
                    "not starting the server: its credentials are from another namespace"
                );
            }
            self.next_attempt = Some(context.now.elapsed + RETRY);
            return None;
        }
        let Some(volume) = &self.volume else {
            self.prepare_volume(context);
            return None;
        };
        if self.is_volume_outdated {
            context.emit(Effect::InspectVolume);
            return None;
        }
        let data = self.data_state(context);
        context.status.files = context.config.node.replication_mode.then(|| data.clone());
        if self.succession.is_none()
            && context.was_primary
            && context.known_as_primary().is_some()
            && !context.config.is_single_pod()
        {
            let replicas = self.last_view.iter().flat_map(|view| &view.info.replicas);
            context.emit(Effect::AskSiblings(SiblingSurvey::new(
                context,
                replicas.map(|replica| replica.ip),
            )));
            return None;
        }
        if !(context.status.damaged
            || self.owns_slots()
            || self.damage == Some(Damage::NewerFormat)
            || SkippedLoad::is_worth_trying(context, &volume.files))
        {
            return self.decide(context, &[]);
        }
        let survey = Survey::new(&context.config, volume.nodes.as_ref());
        context.emit(Effect::Survey(match context.status.phase {
            Phase::StartBlocked => survey.with_unlisted_members(&context.config),
            _ if data == DataState::CleanShutdown && self.owns_slots() => {
                survey.within(CLEAN_START_SURVEY)
            }
            _ => survey,
        }));
        None
    }

    fn choose_successor(&mut self, context: &mut Context, survey: &SiblingSurvey) {
        let (known, data) = (context.known_as_primary(), self.data_state(context));
        let succession = known.map_or(Succession::LeaveToOperator, |known| {
            hand_over::decide(context, known, &data, survey, self.may_hand_over())
        });
        if succession == Succession::LeaveToOperator
            && hand_over::awaits_replica(context, &data, survey, context.since(self.began))
        {
            self.next_attempt = Some(context.now.elapsed + RETRY);
            return;
        }
        self.succession = Some((succession, survey.ips()));
        let (Succession::Promote { replica, ordinal }, Some(known)) = (succession, known) else {
            self.next_attempt = Some(context.now.elapsed);
            return;
        };
        tracing::info!(%replica, "promoting a replica");
        let (known, primary) =
            (known.handing_over_to(ordinal), NodeId::of_address(context.config.ip));
        context.set_known_primary(known);
        context.emit(Effect::HandOver(HandOver {
            replica,
            known,
            position: None,
            time_limit: VOTE_TIMEOUT,
            primary,
        }));
    }

    fn prepare_volume(&self, context: &mut Context) {
        if context.config.is_memory_only() {
            // The server has written none of its data there, so whatever is there is not ours to load.
            set_data_aside(context);
            context.emit(Effect::DiscardUnfinishedSyncs);
        }
        context.emit(Effect::MendNodesFile { refused: self.damage == Some(Damage::NodesFile) });
        let namespace = context.config.namespace.clone();
        let last = std::mem::replace(&mut context.persisted.namespace, namespace);
        if last.is_some() && last != context.config.namespace {
            context.emit(Effect::ForgetAddresses);
        }
        context.emit(Effect::InspectVolume);
    }

    fn decide(&mut self, context: &mut Context, peers: &[Peer]) -> Option<Monitor> {
        let has_loaded_primary = peers
            .iter()
            .filter_map(Peer::view)
            .any(|peer| peer.owns_slots() && peer.info.loading.is_none());
        if self.damage == Some(Damage::NewerFormat) && !self.owns_slots() && has_loaded_primary {
            // An upgrade was taken back after this replica. Its primary has everything that the files have.
            set_data_aside(context);
            context.emit(Effect::InspectVolume);
            self.damage = None;
            return None;
        }
        let known = self.volume.iter().flat_map(|volume| &volume.nodes);
        let knows_primary_without_slots = known
            .flat_map(ClusterNodes::peers)
            .any(|entry| entry.role == Role::Primary && !entry.owns_slots());
        let facts = StartFacts {
            knows_primary_without_slots,
            myself: self.myself(),
            data: self.data_state(context),
            persistent: context.config.has_volume || context.config.node.persistent,
            peers,
            vote_failed: self.vote_failed,
            is_allowed: context.commands.may_start,
        };
        let verdict = decide_start(&facts);
        self.has_no_promotion_left =
            self.vote_failed || !matches!(verdict, Verdict::Promote { .. });
        if self.has_ended().is_some() {
            return None;
        }
        match verdict {
            Verdict::Start(start) => return Some(self.start_server(context, start, peers)),
            Verdict::Promote { replica, how } => {
                let primary = self.myself()?.id;
                // It goes on asking, but only a takeover may help, and that waits to hear that no server will start.
                if self.vote_failed && how == Failover::Force {
                    self.block(context, StartBlocker::ElectionLost);
                }

                context.promote(Promotion { replica, how, time_limit: VOTE_TIMEOUT, primary });
            }
            Verdict::Blocked(why) => {
                self.block(context, why);
                self.is_volume_outdated = true;

                self.next_attempt = Some(context.now.elapsed + RETRY);
            }
        }
        None
    }

    fn block(&self, context: &mut Context, why: StartBlocker) {
        let why = if self.lacks_id(context) { LACKS_ID.to_owned() } else { why.to_string() };
        if context.status.phase != Phase::StartBlocked {
            tracing::warn!("not starting the server: {why}");
        }
        context.enter(Phase::StartBlocked, Some(why));
        context.set_unready(Some(NotReady::NotRunning));
    }

    fn start_server(&mut self, context: &mut Context, start: Start, peers: &[Peer]) -> Monitor {
        let (data, mut files) = (self.data_state(context), self.files());
        if std::mem::take(&mut context.status.damaged) || start == Start::ResetIdentity {
            set_data_aside(context);
            files = DataFiles::default();
        }
        match start {
            // After the data: without its ID, that would look like a damaged node's.
            Start::ResetIdentity => context.emit(Effect::DiscardNodesFile),
            Start::AsFormerPrimary { .. } => {
                context.set_role_unconfirmed(true);
                context.emit(Effect::CloseOpenSlots);
            }
            Start::NoSlots | Start::AsPrimary | Start::Empty => {}
        }
        context.status.gave_up_slots |= start == Start::ResetIdentity;
        let config = &context.config;
        // In Replication mode it is the operator that may make it primary, with these files.
        let may_resume =
            config.node.replication_mode || !matches!(start, Start::NoSlots | Start::ResetIdentity);
        let kind = match data {
            _ if !may_resume => PromotionKind::Bootstrap,
            DataState::CleanShutdown => PromotionKind::CleanRestart,
            DataState::CrashedAof(_) => PromotionKind::CrashRestart,
            // Files on a volume that are merely behind are still loaded, so the shard is not lost.
            DataState::NoData if config.has_volume && files.has_data() => {
                PromotionKind::CrashRestart
            }
            DataState::NoData | DataState::Damaged => PromotionKind::EmptyRestart,
        };
        // A new pod's predecessor may still be serving, which only the operator can know.
        let resumes_alone = config.is_single_pod() && context.was_primary;
        let has_best_copy = matches!(self.succession, Some((Succession::Resume, _)));
        let start = if resumes_alone || has_best_copy { Start::AsPrimary } else { start };
        tracing::info!(rule = ?start, "starting the server");

        let overwritten = files.older_by_time_alone(&context.persisted, &config.settings);
        context.emit(Effect::SetAside(overwritten));
        let is_former_primary = matches!(start, Start::AsFormerPrimary { .. });
        let skipped_load = ((start == Start::NoSlots || is_former_primary)
            && SkippedLoad::is_worth_trying(context, &files))
        .then(|| SkippedLoad::begin(context, peers, is_former_primary))
        .flatten();
        context.status.has_unloaded_files = skipped_load.is_some();
        if skipped_load.is_some() {
            tracing::info!("leaving the append-only file unread, because a full sync replaces it");
            // The server would load that instead.
            context.emit(Effect::DiscardSnapshot);
        }
        context.persisted.complete = false;
        context.emit(Effect::SaveState);
        context.enter(Phase::Running, self.last_exit.take());
        Monitor::start_server(context, start, kind, &files, skipped_load)
    }

    fn files(&self) -> DataFiles {
        self.volume.as_ref().map(|volume| volume.files).unwrap_or_default()
    }

    fn myself(&self) -> Option<&NodeEntry> {
        self.volume.as_ref()?.nodes.as_ref().map(ClusterNodes::myself)
    }

    fn owns_slots(&self) -> bool {
        self.myself().is_some_and(NodeEntry::owns_slots)
    }

    /// Without its ID, a node cannot show that its data is the shard's.
    fn lacks_id(&self, context: &Context) -> bool {
        !context.config.node.replication_mode && self.myself().is_none() && self.files().has_data()
    }

    fn is_damaged(&self, context: &Context) -> bool {
        self.damage == Some(Damage::Data)
            || self.files().lacks_aof_manifest(&context.persisted)
            || self.lacks_id(context)
    }

    fn data_state(&self, context: &Context) -> DataState {
        match self.files().assess(&context.persisted, &context.config.settings) {
            _ if context.status.damaged => DataState::Damaged,
            // In Replication mode a position is noted only once a server holds the data. Files
            // without one are from a server that was still waiting for it.
            DataState::CrashedAof(None) if context.config.node.replication_mode => {
                DataState::NoData
            }
            state => state,
        }
    }
}

fn set_data_aside(context: &mut Context) {
    context.persisted.position = None;
    context.emit(Effect::SetAside(&[FileKind::AppendOnly, FileKind::Snapshot]));
}
