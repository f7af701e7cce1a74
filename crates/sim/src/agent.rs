//! The agent's loop around the real rules of `valkey_topology::guard`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::{AgentStatus, Command, DryRun, MemberId, Outcome, Phase, Tenure};
use valkey_topology::guard::{
    self, Admission, Candidacy, Peer, Probation, PromotionKind, PromotionTracker, Start,
    StartFacts, WRITE_LEASE, candidate, decide_start, readiness,
};
use valkey_topology::{ClusterNodes, Failover, NodeId, NodeView, Operation};

use crate::recipe::{Recipe, Tuning};
use crate::valkey::NodesFile;
use crate::world::World;
use crate::{Keys, Millis, Rule};

const GRANT_MS: Millis = WRITE_LEASE.as_millis() as Millis;
const SWITCH_OVER_TIMEOUT: Millis = 30_000;

#[derive(Clone)]
pub struct Agent {
    pub status: AgentStatus,
    pub ready: bool,
    /// The settings in force.
    pub tuning: Tuning,
    phase_began: Millis,
    granted_until: Millis,
    released: bool,
    vote_failed: bool,
    admission: Admission,
    probation: Probation,
    candidacy: Candidacy,
    promotions: PromotionTracker,
    on_disk: Option<String>,
    connected_at: Millis,
    /// When SIGTERM came, and whom the server followed then.
    stopping: Option<(Millis, Option<NodeId>)>,
}

impl Agent {
    pub fn new(boot: u64, now: Millis, tuning: Tuning) -> Self {
        Self {
            status: AgentStatus { boot, phase: Phase::Deciding, ..AgentStatus::default() },
            ready: false,
            tuning,
            phase_began: now,
            granted_until: 0,
            released: false,
            vote_failed: false,
            admission: Admission::Newcomer,
            probation: Probation::Over,
            candidacy: Candidacy::default(),
            promotions: PromotionTracker::new(PromotionKind::Bootstrap),
            on_disk: None,
            connected_at: now,
            stopping: None,
        }
    }

    fn enter(&mut self, phase: Phase, now: Millis) {
        if std::mem::replace(&mut self.status.phase, phase) != phase {
            (self.phase_began, self.granted_until, self.released) = (now, 0, false);
        }
    }
}

impl World {
    pub fn agent_status(&self, uid: u64) -> Option<AgentStatus> {
        let sandbox = self.sandboxes.get(&uid)?;
        let agent = sandbox.agent.as_ref()?;
        let (role_unconfirmed, damaged) = self
            .disks
            .get(&sandbox.disk)
            .map(|disk| (disk.role_unconfirmed, disk.damaged))
            .unwrap_or_default();
        let write_lease_left_ms = agent.granted_until.saturating_sub(self.now());
        Some(AgentStatus {
            clock_ms: self.now(),
            settings: self.revision(Recipe { tuning: agent.tuning, ..sandbox.recipe }).settings,
            write_lease_left_ms,
            single_pod: sandbox.single_pod && sandbox.member.ordinal == 0,
            role_unconfirmed,
            damaged,
            ..agent.status.clone()
        })
    }

    pub fn command_agent(&mut self, uid: u64, command: Command) {
        let (Command::AllowStart { boot, clock_ms }
        | Command::ConfirmPrimary { boot, clock_ms }
        | Command::RenewWriteLease { boot, clock_ms }
        | Command::Resync { boot, clock_ms }) = command;
        let (now, role_unconfirmed) = (self.now(), self.disk_of(uid).role_unconfirmed);
        let is_current = |agent: &&mut Agent| {
            agent.status.boot == boot && clock_ms >= agent.phase_began && now - clock_ms <= GRANT_MS
        };
        let Some(agent) = self.sandbox(uid).agent.as_mut().filter(is_current) else { return };
        match (command, agent.status.phase) {
            (Command::AllowStart { .. }, Phase::StartBlocked) => agent.released = true,
            (Command::RenewWriteLease { .. }, Phase::Running | Phase::Stopping)
                if !role_unconfirmed =>
            {
                agent.granted_until = clock_ms + GRANT_MS
            }
            (Command::ConfirmPrimary { .. }, Phase::Running) => {
                agent.admission = Admission::Admitted;
                self.disk_of(uid).role_unconfirmed = false;
            }
            _ => {}
        }
    }

    pub fn propose(&mut self, uid: u64, wanted: Recipe, apply: bool) {
        let (settings, persistent) = (self.revision(wanted).settings, self.is_persistent(uid));
        let Some(agent) = &mut self.sandbox(uid).agent else { return };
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
        agent.status.dry_run = Some(DryRun { settings, outcome });
    }

    /// One turn of a pod's agent. It leaves the sandbox when it exits.
    pub fn run_agent(&mut self, uid: u64) {
        let sandbox = self.sandbox(uid);
        let (Some(mut agent), Some(ip), doomed) =
            (sandbox.agent.take(), sandbox.ip, sandbox.doomed.is_some())
        else {
            return;
        };
        match self.network.view(ip) {
            None if doomed => return,
            None => self.try_start(uid, ip, &mut agent),
            Some(view) => {
                self.tend(uid, &view, &mut agent);
                if doomed && self.may_stop(uid, &view, &mut agent) {
                    self.network.flush_replicas();
                    self.kill_server(uid);
                    let had_everything = !view.info.standalone
                        || view.owns_slots()
                        || agent.status.files == Some(guard::DataState::CleanShutdown);
                    let disk = self.disk_of(uid);
                    (disk.complete, disk.synced_keys) = (had_everything, disk.keys);
                    return;
                }
            }
        }
        self.sandbox(uid).agent = Some(agent);
    }

    fn try_start(&mut self, uid: u64, ip: IpAddr, agent: &mut Agent) {
        let (now, member, persistent) =
            (self.now(), self.sandboxes[&uid].member, self.is_persistent(uid));
        agent.ready = false;
        if agent.status.phase == Phase::Running {
            agent.enter(Phase::Deciding, now);
        }
        let files = self.disk_of(uid).clone();
        let known = files
            .nodes_file
            .as_ref()
            .filter(|_| !self.blueprint.is_replication_mode())
            .map(|file| file.parsed());
        let standalone = self.blueprint.is_replication_mode();
        let disk = match (files.damaged, persistent && files.nodes_file.is_some(), files.complete) {
            (true, ..) => guard::DataState::Damaged,
            (false, true, true) => guard::DataState::CleanShutdown,
            (false, true, false) => guard::DataState::CrashedAof(files.position.clone()),
            (false, false, _) => guard::DataState::NoData,
        };
        let (myself, peers) = (
            known.as_ref().map(ClusterNodes::myself),
            self.survey(uid, known.as_ref(), agent.status.phase == Phase::StartBlocked),
        );
        let disk = if standalone { disk.if_ever_admitted() } else { disk };
        agent.status.files = standalone.then(|| disk.clone());
        let facts = StartFacts {
            myself,
            disk,
            persistent: persistent || self.recipe.persistent,
            peers: &peers,
            vote_failed: agent.vote_failed,
            released: agent.released,
        };
        let just_start = myself.is_some_and(|me| me.owns_slots()) && !self.has(Rule::StartTable);
        let is_single_pod =
            self.sandboxes[&uid].single_pod && self.sandboxes[&uid].has_led && member.ordinal == 0;
        let was_primary =
            files.nodes_file.as_ref().is_some_and(|file| file.parsed().myself().owns_slots());
        let start = match decide_start(&facts) {
            _ if just_start => Start::Empty,
            Start::Plain
                if is_single_pod
                    || (standalone && was_primary && !self.has(Rule::StartAsReplica)) =>
            {
                Start::AsPrimary
            }
            start => start,
        };

        match start {
            Start::Promote { replica, how } => {
                self.tell(format_args!("the agent of {member} promotes {replica} by {how:?}"));
                agent.vote_failed |= !self.promote(uid, replica, how);
            }
            Start::Hold(why) => {
                if agent.status.detail.replace(why.to_string()) != agent.status.detail {
                    self.tell(format_args!("the agent of {member} holds: {why:?}"));
                }
                agent.enter(Phase::StartBlocked, now);
            }
            _ => {
                let disk = self.disk_of(uid);
                if std::mem::take(&mut disk.damaged) || start == Start::Anew {
                    (disk.keys, disk.synced_keys, disk.position) =
                        (Keys::default(), Keys::default(), None);
                }
                if let Start::Rejoin { .. } = start {
                    disk.role_unconfirmed = true;
                    disk.nodes_file.iter_mut().for_each(NodesFile::close_open_slots);
                }
                let nodes_file = disk.nodes_file.clone().filter(|_| start != Start::Anew);
                disk.complete = false;
                let (keys, user) =
                    (disk.keys, if self.has(Rule::ShardUser) { member.shard } else { 0 });
                match standalone {
                    true => self.network.start_standalone(ip, keys, start == Start::AsPrimary),
                    false => self.network.start(ip, user, nodes_file, keys),
                }
                let version = self.sandboxes[&uid].recipe.version();
                self.network.servers.entry(ip).and_modify(|server| server.version = version);
                let id = self.network.servers[&ip].file.id;
                self.tell(format_args!(
                    "{member} starts as {id:?} at {ip} with {} keys: {start:?}",
                    keys.count()
                ));
                if let Start::Rejoin { primary } = start {
                    let _always_accepted = self
                        .network
                        .run(ip, &Operation::Meet { ip: primary, port: 0, bus_port: 0 });
                }
                agent.enter(Phase::Running, now);
                (agent.status.detail, agent.status.tenure, agent.vote_failed) = (None, None, false);
                (agent.admission, agent.promotions) = (
                    Admission::at(&start),
                    PromotionTracker::new(
                        if standalone { &Start::AsPrimary } else { &start }.promotion(&facts.disk),
                    ),
                );
                (agent.probation, agent.candidacy) = (Probation::at(&start), Candidacy::default());
                agent.on_disk = files.position.map(|position| position.replication_id);
                self.configure(ip, agent, true);
            }
        }
    }

    fn configure(&mut self, ip: IpAddr, agent: &mut Agent, is_single_shard: bool) {
        let fenced = is_single_shard
            && self.members > 1
            && self.has(Rule::Fence)
            && agent.granted_until <= self.now();
        let on_probation = agent.probation != Probation::Over && self.has(Rule::Probation);
        let min_replicas = if on_probation { usize::MAX } else { fenced.into() };
        agent.status.serves_replicas = agent.admission == Admission::Admitted;
        let user_on = agent.status.serves_replicas || !self.has(Rule::Admission);
        let no_failover = agent.candidacy == Candidacy::Barred && self.has(Rule::Candidacy);
        self.network.servers.entry(ip).and_modify(|server| {
            (server.min_replicas, server.user_on, server.no_failover) =
                (min_replicas, user_on, no_failover)
        });
    }

    fn tend(&mut self, uid: u64, view: &NodeView, agent: &mut Agent) {
        let now = self.now();
        agent.admission = agent.admission.after(view);
        agent.probation = agent.probation.after(view);
        agent.candidacy = agent.candidacy.after(view);
        self.configure(view.ip, agent, view.sees_single_shard());
        if let Some(promotion) = (agent.admission != Admission::Superseded)
            .then(|| agent.promotions.observe(view))
            .flatten()
        {
            let member = self.sandboxes[&uid].member;
            self.sandbox(uid).has_led = true;
            self.tell(format_args!(
                "{member} is primary by {promotion:?}, with {} keys, in epoch {}",
                view.info.keys,
                view.myself().epoch
            ));
            let is_restart =
                matches!(promotion, PromotionKind::CleanRestart | PromotionKind::CrashRestart);
            let continues = if is_restart {
                agent.on_disk.clone()
            } else {
                Some(view.info.previous_replication_id.clone())
            };
            let tenure =
                Tenure { id: format!("{:.8}-{now}", view.info.run_id), promotion, continues };
            agent.status.tenure = Some(if self.has(Rule::Testimony) {
                tenure
            } else {
                Tenure { id: String::new(), ..tenure }
            });
        } else if !view.owns_slots() {
            agent.status.tenure = None;
        }
        let is_primary_up = |ip| {
            self.network.reaches(view.ip, ip)
                && self.network.servers.get(&ip).is_some_and(|server| server.follows().is_none())
        };
        if !view.is_cut_off()
            || (view.info.standalone
                && !view
                    .primary()
                    .and_then(|primary| primary.address.ip)
                    .is_some_and(is_primary_up))
        {
            agent.connected_at = now;
        }
        agent.ready = readiness(
            view,
            agent.status.serves_replicas,
            Duration::from_millis(now - agent.connected_at),
        )
        .is_ok();

        agent.status.files.take_if(|_| agent.status.serves_replicas);
        if agent.status.files.is_some() {
            return;
        }
        let disk = self.disk_of(uid);
        disk.role_unconfirmed &= view.follows().is_none();
        if now.is_multiple_of(1000)
            || disk
                .position
                .as_ref()
                .is_none_or(|saved| saved.replication_id != view.info.position.replication_id)
        {
            (disk.position, disk.synced_keys) = (Some(view.info.position.clone()), disk.keys);
        }
    }

    fn may_stop(&mut self, uid: u64, view: &NodeView, agent: &mut Agent) -> bool {
        let now = self.now();
        agent.status.phase = Phase::Stopping;
        let (began, inherited) = *agent.stopping.get_or_insert((now, view.follows()));
        if now - began > SWITCH_OVER_TIMEOUT {
            return true;
        }
        if view.info.standalone {
            let is_worth_waiting =
                view.owns_slots() && view.info.prompt_replicas > 0 && now - began < 5000;
            let is_catching_up =
                view.owns_slots() && view.info.syncing_replicas > 0 && !self.is_persistent(uid);
            return !(is_worth_waiting
                || is_catching_up
                || (inherited.is_some() && now - began < 1000));
        }
        if !view.owns_slots() || (inherited.is_some() && now - began < 1000) {
            return now - began >= 1000;
        }
        let mut peers = self.survey(uid, Some(&view.nodes), false);
        peers.retain(|peer| {
            peer.view().map_or(inherited.is_none(), |view| Some(view.id()) != inherited)
        });
        if let Some(candidate) = candidate(view, &peers) {
            if self.promote(uid, candidate.ip, Failover::Coordinated) {
                agent.stopping = Some((began, Some(candidate.id())));
            }
            return false;
        }
        let is_catching_up =
            peers.iter().filter_map(Peer::view).any(|peer| peer.follows() == Some(view.id()));
        let may_appear =
            now - began < 3000 && peers.iter().any(|peer| !matches!(peer, Peer::Refused));
        !(may_appear || (is_catching_up && !self.is_persistent(uid)))
    }

    fn promote(&mut self, uid: u64, replica: IpAddr, how: Failover) -> bool {
        self.disk_of(uid).role_unconfirmed = true;
        self.network.run(replica, &Operation::Failover(how)).is_ok()
            && !self.network.servers[&replica].slots().is_empty()
    }

    /// Siblings are found by DNS, which follows the API, and by the addresses in `nodes.conf`.
    fn survey(&self, uid: u64, known: Option<&ClusterNodes>, widely: bool) -> Vec<Peer> {
        let me = &self.sandboxes[&uid];
        let mates: Vec<_> = known.into_iter().flat_map(ClusterNodes::shard_mates).collect();
        let reached = |ip: Option<IpAddr>| {
            let is_in_reach =
                ip.zip(me.ip).is_some_and(|(ip, from)| self.network.reaches(from, ip));
            self.sandboxes.values().find(|other| is_in_reach && other.ip == ip)
        };
        let named = (0..self.members).filter(|&ordinal| ordinal != me.member.ordinal);
        let named: Vec<_> = named.map(|ordinal| MemberId { ordinal, ..me.member }).collect();
        let by_name = |member| {
            self.api
                .pods
                .get(member)
                .and_then(|pod| pod.ip)
                .filter(|_| self.machines[me.machine].kubelet_reports())
        };

        let unlisted =
            self.api.pods.keys().filter(|member| widely && member.shard == me.member.shard);
        let mut found = BTreeMap::new();
        for other in named
            .iter()
            .chain(unlisted)
            .map(by_name)
            .chain(mates.iter().map(|mate| mate.address.ip))
            .filter_map(reached)
        {
            let server = other.ip.and_then(|ip| self.network.servers.get(&ip));
            if let Some(server) = server
                .filter(|_| other.member.shard == me.member.shard && other.member != me.member)
            {
                found.insert(other.member, server.view(self.now()));
            }
        }
        let is_refused = |ip: Option<IpAddr>| {
            reached(ip).is_some() && ip.is_some_and(|ip| !self.network.servers.contains_key(&ip))
        };
        let missing = named
            .iter()
            .filter(|member| !found.contains_key(member))
            .map(|member| if is_refused(by_name(member)) { Peer::Refused } else { Peer::Unknown });
        let is_silent = |mate: &&&valkey_topology::NodeEntry| {
            mate.address.ip.is_some()
                && reached(mate.address.ip).is_none()
                && found.values().all(|view| view.id() != mate.id)
        };
        let silent = mates.iter().filter(is_silent).map(|_| Peer::Unknown);
        found
            .values()
            .map(|view| Peer::Answered(Box::new(view.clone())))
            .chain(missing)
            .chain(silent)
            .collect()
    }
}
