//! Drives the agent's real state machine, and carries out its effects on the model.

mod peers;
mod server;
mod siblings;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use valkey_operator_agent_core::{
    self as core, Config, DataFiles, Effect, Event, FileKind, LARGE_AOF_BYTES, Now, PersistedState,
    Request, Route, SiblingSurvey, Volume,
};
use valkey_operator_contract::{AgentStatus, Command, DryRun, Outcome, Settings};
use valkey_operator_resources::DEFAULT_GRACE_SECONDS;

use self::peers::PeerWork;
use crate::recipe::{Recipe, Tuning};
use crate::valkey::NodesFile;
use crate::world::{World, chance};
use crate::{Keys, Millis, TICK};

const GRACE: Duration = Duration::from_secs(DEFAULT_GRACE_SECONDS as u64);
/// Far more than one round takes, so an agent that has more events in one tick is in a busy loop.
const MOST_EVENTS: usize = 200;

pub struct Agent {
    pub core: core::Agent,
    pub stall: Range<Millis>,
    pub route: Route,
    /// The settings in force.
    pub tuning: Tuning,
    config: Config,
    started: Millis,
    /// The revision of the mounted files that the server has loaded.
    revision: String,
    dry_run: Option<DryRun>,
    inbox: VecDeque<Event>,
    /// Each with the time at which it next moves on.
    server_request: Option<(Millis, Request)>,
    peer_work: Option<(Millis, PeerWork)>,
    sibling_survey: Option<(Millis, SiblingSurvey)>,
    has_server: bool,
    terminated_at: Option<Millis>,
    has_exited: bool,
    /// For the story: its last tenure, or why its start is blocked.
    told: Option<String>,
}

impl Agent {
    /// From the model's own clock.
    fn clock(&self, now: Now) -> Now {
        Now { elapsed: now.elapsed - Duration::from_millis(self.started), ..now }
    }
}

impl World {
    pub fn start_agent(&mut self, uid: u64) {
        let (boot, persisted) = (self.new_uid(), self.disk_of(uid).persisted.clone());
        let sandbox = &self.sandboxes[&uid];
        // Only what the state machine reads of them.
        let settings = if sandbox.recipe.persistent { "appendonly yes" } else { "" };
        let config = Config {
            node: sandbox.mounted.clone(),
            settings: Arc::new(Settings(settings.to_owned())),
            me: sandbox.member,
            ip: self.address(uid),
            namespace: None,
            has_volume: sandbox.recipe.persistent,
            grace: GRACE,
            memory_bytes: 1 << 30,
        };
        self.sandbox(uid).agent = Some(Agent {
            core: core::Agent::new(
                self.clock_since(self.now()),
                boot,
                config.clone(),
                persisted,
                sandbox.was_primary,
            ),
            stall: 0..0,
            route: Route::Direct,
            sibling_survey: None,
            tuning: sandbox.recipe.tuning,
            config,
            started: self.now(),
            revision: String::new(),
            dry_run: None,
            inbox: VecDeque::new(),
            server_request: None,
            peer_work: None,
            has_server: false,
            terminated_at: None,
            has_exited: false,
            told: None,
        });
    }

    pub fn clock(&self, agent: &Agent) -> Now {
        self.clock_since(agent.started)
    }

    /// As the operator asks for it.
    pub fn agent_status(&mut self, uid: u64) -> Option<AgentStatus> {
        self.answering_agent(uid)?.inbox.push_back(Event::OperatorCalled);
        let sandbox = &self.sandboxes[&uid];
        let agent = sandbox.agent.as_ref()?;
        Some(AgentStatus {
            settings: self.revision(Recipe { tuning: agent.tuning, ..sandbox.recipe }).settings,
            revision: agent.revision.clone(),
            dry_run: agent.dry_run.clone(),
            ..agent.core.status(self.clock(agent))
        })
    }

    pub fn command_agent(&mut self, uid: u64, command: Command) -> Option<bool> {
        let now = self.clock(self.sandboxes.get(&uid)?.agent.as_ref()?);
        let agent = self.answering_agent(uid)?;
        agent.inbox.push_back(Event::OperatorCalled);
        Some(agent.core.accept(now, command))
    }

    /// The primaries that the Sentinel endpoints give now.
    pub fn named_primaries(&mut self) -> Vec<IpAddr> {
        let uids: Vec<_> = self.sandboxes.keys().copied().collect();
        let named = |uid: u64| {
            let now = self.clock(self.sandboxes[&uid].agent.as_ref()?);
            self.answering_agent(uid)?.core.roles(now).primary
        };
        uids.into_iter().filter_map(named).collect()
    }

    /// What a scratch server would make of the settings.
    pub fn dry_run(&mut self, uid: u64, wanted: Recipe, apply: bool) -> Option<()> {
        let (settings, persistent) = (self.revision(wanted).settings, self.is_persistent(uid));
        let agent = self.answering_agent(uid)?;
        let outcome = if wanted.tuning.is_bad {
            Outcome::Refused("bad".to_owned())
        } else if wanted.tuning.fixed != agent.tuning.fixed {
            Outcome::NeedsRestart("fixed".to_owned())
        } else {
            Outcome::Live
        };
        if apply && outcome == Outcome::Live {
            assert_eq!(wanted.persistent, persistent, "settings for another kind of pod");
            agent.tuning = wanted.tuning;
        }
        agent.dry_run = Some(DryRun { settings, outcome });
        Some(())
    }

    /// One tick of a pod's agent.
    pub fn run_agent(&mut self, uid: u64) {
        let now = self.now();
        let sandbox = self.sandbox(uid);
        let Some(mut agent) = sandbox.agent.take() else { return };
        if sandbox.doomed.is_some() && agent.terminated_at.is_none() {
            agent.terminated_at = Some(now);
            agent.inbox.push_back(Event::Terminate);
        }
        if now >= agent.stall.end {
            self.handle_events(uid, &mut agent);
        }
        let is_overdue =
            agent.terminated_at.is_some_and(|time| now - time >= GRACE.as_millis() as Millis);
        if agent.has_exited || is_overdue {
            self.kill_container(uid);
        } else {
            self.sandbox(uid).agent = Some(agent);
        }
    }

    fn handle_events(&mut self, uid: u64, agent: &mut Agent) {
        // The real one reads its files every second, and whenever no server runs.
        let is_on_the_second = (self.now() - agent.started).is_multiple_of(1000);
        let mounted = &self.sandboxes[&uid].mounted;
        if (is_on_the_second || !agent.has_server) && !Arc::ptr_eq(mounted, &agent.config.node) {
            agent.config.node = mounted.clone();
            agent.inbox.push_front(Event::ConfigChanged(agent.config.clone()));
        }
        if is_on_the_second
            && matches!(agent.route, Route::Forward(_))
            && self.is_behind_service(uid)
        {
            agent.inbox.push_back(Event::ClientsForwarded);
        }
        for count in 0.. {
            assert!(
                count < MOST_EVENTS,
                "the agent does not come to rest:\n{}",
                self.story.join("\n")
            );
            let Some(event) = self.next_event(uid, agent) else { break };
            if matches!(event, Event::ServerExited(_)) {
                (agent.has_server, agent.server_request, agent.peer_work) = (false, None, None);
                agent.sibling_survey = None;
            }
            for effect in agent.core.handle(self.clock(agent), event) {
                self.carry_out(uid, agent, effect);
            }
        }
        if is_on_the_second {
            self.save_state(uid, agent);
        }
        self.tell_of(uid, agent);
    }

    fn next_event(&mut self, uid: u64, agent: &mut Agent) -> Option<Event> {
        let is_due = |agent: &Agent| {
            agent.core.wake_at().is_some_and(|time| time <= self.clock(agent).elapsed)
        };
        let timer = is_due(agent).then_some(Event::Timer);
        agent
            .inbox
            .pop_front()
            .or_else(|| self.server_exit(uid, agent))
            .or_else(|| self.server_reply(uid, agent))
            .or_else(|| self.peer_reply(uid, agent))
            .or_else(|| {
                agent
                    .sibling_survey
                    .take_if(|(due, _)| *due <= self.now())
                    .map(|(_, survey)| Event::SiblingsAnswered(survey))
            })
            .or(timer)
    }

    fn carry_out(&mut self, uid: u64, agent: &mut Agent, effect: Effect) {
        let own_kind =
            if self.is_persistent(uid) { FileKind::AppendOnly } else { FileKind::Snapshot };
        match effect {
            Effect::SaveState => self.save_state(uid, agent),
            Effect::MarkWasPrimary => self.sandbox(uid).was_primary = true,
            Effect::SetAside(kinds) if kinds.contains(&own_kind) => {
                let disk = self.disk_of(uid);
                (disk.has_data_file, disk.damaged) = (false, false);
                (disk.keys, disk.synced_keys) = (Keys::default(), Keys::default());
            }
            Effect::CloseOpenSlots => {
                self.disk_of(uid).nodes_file.iter_mut().for_each(NodesFile::close_open_slots)
            }
            Effect::DiscardNodesFile => self.disk_of(uid).nodes_file = None,
            // The model has no such files, no second namespace and no damage to `nodes.conf`.
            Effect::SetAside(_)
            | Effect::DiscardUnfinishedSyncs
            | Effect::DiscardSnapshot
            | Effect::MendNodesFile { .. }
            | Effect::ForgetAddresses => {}
            Effect::InspectVolume => {
                let nodes = self.disk_of(uid).nodes_file.as_ref().map(NodesFile::parsed);
                agent.inbox.push_back(Event::VolumeInspected(
                    Volume { files: self.files(uid), nodes }.into(),
                ));
            }
            Effect::Survey(survey) => {
                agent.peer_work = Some((self.after_latency(), PeerWork::Survey(survey)))
            }
            Effect::AskPeer(ip) => {
                agent.peer_work = Some((self.after_latency(), PeerWork::Ask(ip)))
            }
            Effect::Promote(promotion) => {
                agent.peer_work = Some((self.after_latency(), PeerWork::Promote(promotion)))
            }
            Effect::HandOver(hand_over) => {
                agent.peer_work = Some((self.after_latency(), PeerWork::NameSuccessor(hand_over)))
            }
            Effect::AskSiblings(survey) => {
                agent.sibling_survey = Some(self.survey_siblings(uid, survey))
            }
            Effect::Tell(ip, notice) => drop(self.notify(uid, ip, notice)),
            Effect::RouteClients(route) => agent.route = route,
            Effect::StartServer(start) => self.start_server(uid, agent, &start),
            Effect::AskServer(request) => {
                agent.server_request = Some((self.after_latency(), request))
            }
            Effect::TerminateServer => self.terminate_server(uid, agent),
            Effect::KillServer => self.kill_server(uid),
            Effect::Exit(_) => agent.has_exited = true,
        }
    }

    fn after_latency(&mut self) -> Millis {
        self.now() + if self.jitter && chance(&mut self.rng.agents, 3) { TICK } else { 0 }
    }

    fn save_state(&mut self, uid: u64, agent: &mut Agent) {
        agent.core.note_files(&self.files(uid));
        self.disk_of(uid).persisted =
            PersistedState { relies_on_snapshots: false, ..agent.core.persisted().clone() };
    }

    fn files(&mut self, uid: u64) -> DataFiles {
        let written = self.disk_of(uid).has_data_file.then_some(UNIX_EPOCH);
        // Half of the volumes pass for large.
        let aof_bytes = self.sandboxes[&uid].disk % 2 * LARGE_AOF_BYTES;
        match self.is_persistent(uid) {
            true => {
                DataFiles { aof: written, aof_parts: written, aof_bytes, ..DataFiles::default() }
            }
            false => DataFiles { snapshot: written, ..DataFiles::default() },
        }
    }

    fn answering_agent(&mut self, uid: u64) -> Option<&mut Agent> {
        let now = self.now();
        self.sandboxes.get_mut(&uid)?.agent.as_mut().filter(|agent| now >= agent.stall.end)
    }

    fn clock_since(&self, started: Millis) -> Now {
        Now {
            elapsed: Duration::from_millis(self.now() - started),
            wall: UNIX_EPOCH + Duration::from_millis(self.now()),
        }
    }

    fn tell_of(&mut self, uid: u64, agent: &mut Agent) {
        let (member, status) = (self.sandboxes[&uid].member, agent.core.status(self.clock(agent)));
        match (status.tenure, agent.core.view()) {
            (Some(tenure), Some(view)) if agent.told.as_ref() != Some(&tenure.id) => {
                let (kind, keys, epoch) = (tenure.promotion, view.info.keys, view.myself().epoch);
                self.tell(format_args!(
                    "{member} is primary by {kind:?}, with {keys} keys, in epoch {epoch}"
                ));
                agent.told = Some(tenure.id);
            }
            _ if !agent.has_server && status.detail.is_some() && agent.told != status.detail => {
                agent.told = status.detail;
                self.tell(format_args!(
                    "{member} has no server: {}",
                    agent.told.as_deref().unwrap_or_default()
                ));
            }
            _ => {}
        }
    }
}
