//! The whole state machine, with a server and a peer that say what a test wants them to.

#![cfg(test)]

mod discovery;
mod hand_over;
mod limits;
mod own_lease;
mod rewrites;
mod skipped_load;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use valkey_operator_agent_core::{
    Address, Agent, Config, DataFiles, Effect, Event, Exit, Now, PeerReply, PersistedState,
    PromotionOutcome, Reply, Request, SiblingReply, Values, Volume,
};
use valkey_operator_contract::{
    AgentStatus, Command, DataState, KnownPrimary, MemberId, NodeConfig, Phase, PromotionKind,
    Settings, Source, Tenure,
};
use valkey_topology::{Endpoint, NodeView};

const BOOT: u64 = 7;
const PRIMARY: &str = "role:master";
const SYNCED: &str = "role:slave master_host:10.0.0.2 master_port:6380 master_link_status:up";
const SYNCING: &str = "role:slave master_host:10.0.0.2 master_port:6380 master_sync_in_progress:1";
const DETACHED: &str =
    "role:slave master_host:127.0.0.1 master_port:1 master_link_down_since_seconds:-1";

/// Member 0-1 as a replica of this one.
const FOLLOWER: &str = "role:slave master_host:10.0.0.1 master_port:6380 master_link_status:up";
const KNOWN: KnownPrimary =
    KnownPrimary { term: 1, began: 0, revision: 0, primary: 0, successor: None };

/// Member 0-0 of a shard with two.
struct Pod {
    agent: Agent,
    config: Config,
    elapsed: Duration,
    files: DataFiles,
    nodes: Option<String>,
    /// Absent while it does not answer.
    server: Option<NodeView>,
    is_stalled: bool,
    was_primary: bool,
    peer: PeerReply,
    /// What member 0-1 answers. Nobody else does.
    sibling: SiblingReply,
    fence_open_until: Duration,
    settings: Values,
    may_sync_from_source: bool,
    effects: Vec<Effect>,
}

fn node_config() -> NodeConfig {
    NodeConfig {
        cluster: "db".into(),
        server_name: "db.shop.svc".into(),
        members: 2,
        ..NodeConfig::default()
    }
}

fn replication_mode() -> NodeConfig {
    NodeConfig { replication_mode: true, ..node_config() }
}

fn info(fields: &str) -> valkey_topology::Info {
    format!("valkey_version:9.1.0 run_id:r master_replid:h aof_enabled:1 {fields}")
        .replace(' ', "\n")
        .parse()
        .unwrap()
}

fn standalone(fields: &str) -> Option<NodeView> {
    Some(NodeView::standalone([10, 0, 0, 1].into(), info(&format!("cluster_enabled:0 {fields}"))))
}

/// The lines of node 1, a primary, and of node 2, its replica.
fn nodes(myself: u8) -> String {
    let [one, two] = [1, 2].map(|number| {
        (number.to_string().repeat(40), if number == myself { "myself," } else { "" })
    });
    format!(
        "{} 10.0.0.1:6379@16379 {}master - 0 0 5 connected 0-16383\n{} 10.0.0.2:6379@16379 {}slave {} 0 0 5 connected\n",
        one.0, one.1, two.0, two.1, one.0
    )
}

fn clustered(number: u8, fields: &str) -> NodeView {
    NodeView::new(
        [10, 0, 0, number].into(),
        info(&format!("cluster_state:ok {fields}")),
        nodes(number).parse().unwrap(),
    )
}

fn peer(pod: &str, fields: &str) -> PeerReply {
    PeerReply::View(clustered(2, &format!("config_file:/{pod}.uid.conf {fields}")).into())
}

fn silence() -> SiblingReply {
    SiblingReply { ip: None, server: PeerReply::Silence, agent: None }
}

fn refused() -> SiblingReply {
    SiblingReply { ip: Some([10, 0, 0, 2].into()), server: PeerReply::Refused, agent: None }
}

fn sibling(fields: &str, agent: AgentStatus) -> SiblingReply {
    let ip = [10, 0, 0, 2].into();
    let view = NodeView::standalone(
        ip,
        info(&format!("cluster_enabled:0 config_file:/db-0-1.uid.conf {fields}")),
    );
    SiblingReply {
        ip: Some(ip),
        server: PeerReply::View(view.into()),
        agent: Some(AgentStatus { phase: Phase::Running, ..agent }.into()),
    }
}

impl Pod {
    /// The recorded primary in Replication mode, with a replica in sync.
    fn with_replica() -> Self {
        let server =
            standalone("role:master cmdstat_psync:calls=1 slave0:ip=10.0.0.2,state=online,lag=0");
        let mut pod = Self {
            server,
            sibling: sibling(FOLLOWER, AgentStatus::default()),
            ..Self::new(replication_mode(), false)
        };
        pod.wait(5000);
        pod.note_primary(KNOWN);
        pod
    }

    fn command(&mut self, command: impl Fn(u64, u64) -> Command) -> bool {
        let is_accepted = self.agent.accept(self.now(), command(BOOT, self.status().clock_ms));
        self.handle(Event::OperatorCalled);
        is_accepted
    }

    fn note_primary(&mut self, known: KnownPrimary) {
        assert!(self.command(|boot, clock_ms| Command::NotePrimary { boot, clock_ms, known }));
    }

    fn new(node: NodeConfig, has_volume: bool) -> Self {
        let config = Config {
            node: node.into(),
            settings: Arc::new(Settings(if has_volume { "appendonly yes" } else { "" }.into())),
            me: MemberId { shard: 0, ordinal: 0 },
            ip: [10, 0, 0, 1].into(),
            namespace: Some("shop".into()),
            has_volume,
            grace: Duration::from_secs(60),
            memory_bytes: 1 << 30,
        };
        let now = Now { elapsed: Duration::ZERO, wall: UNIX_EPOCH };
        Self {
            agent: Agent::new(now, BOOT, config.clone(), PersistedState::default(), false),
            config,
            elapsed: Duration::ZERO,
            files: DataFiles::default(),
            nodes: None,
            server: None,
            is_stalled: false,
            was_primary: false,
            peer: PeerReply::Refused,
            sibling: silence(),
            fence_open_until: Duration::ZERO,
            settings: Values::new(),
            may_sync_from_source: false,
            effects: Vec::new(),
        }
    }

    fn running(node: NodeConfig, has_volume: bool, server: Option<NodeView>) -> Self {
        let mut pod = Self { server, ..Self::new(node, has_volume) };
        pod.wait(1000);
        pod.files.aof = has_volume.then_some(UNIX_EPOCH);
        pod
    }

    fn now(&self) -> Now {
        Now { elapsed: self.elapsed, wall: UNIX_EPOCH + self.elapsed }
    }

    fn status(&self) -> AgentStatus {
        self.agent.status(self.now())
    }

    fn wait(&mut self, milliseconds: u64) {
        let end = self.elapsed + Duration::from_millis(milliseconds);
        while let Some(due) = self.agent.wake_at().filter(|due| *due <= end) {
            self.elapsed = self.elapsed.max(due);
            self.handle(Event::Timer);
        }
        self.elapsed = end;
    }

    /// A promotion gets no answer.
    fn handle(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in self.agent.handle(self.now(), event) {
                match effect {
                    Effect::InspectVolume => {
                        let nodes = self.nodes.as_ref().map(|text| text.parse().unwrap());
                        events.push_back(Event::VolumeInspected(
                            Volume { files: self.files, nodes }.into(),
                        ));
                    }
                    Effect::Survey(mut survey) => {
                        survey
                            .targets()
                            .into_iter()
                            .for_each(|target| survey.record(target, self.peer.clone()));
                        events.push_back(Event::Surveyed(survey));
                    }
                    Effect::AskSiblings(mut survey) => {
                        let of_sibling = [
                            Address::Name(MemberId { shard: 0, ordinal: 1 }),
                            Address::Ip([10, 0, 0, 2].into()),
                        ];
                        for address in survey.addresses() {
                            survey.record(
                                address,
                                if of_sibling.contains(&address) {
                                    self.sibling.clone()
                                } else {
                                    silence()
                                },
                            );
                        }
                        events.push_back(Event::SiblingsAnswered(survey));
                    }
                    Effect::AskServer(_) if self.is_stalled => {}
                    Effect::AskServer(request) => {
                        events.push_back(Event::ServerReplied(self.reply(request)))
                    }
                    other => self.effects.push(other),
                }
            }
        }
    }

    fn reply(&mut self, request: Request) -> Reply {
        let Some(view) = &self.server else { return Reply::Failed };
        match request {
            Request::Observe => return Reply::View(view.clone().into()),
            Request::Configure(values) => self.settings.extend(values),
            Request::LoadAccess { may_sync_from_source, .. } => {
                self.may_sync_from_source = may_sync_from_source
            }
            Request::OpenFence { until } => self.fence_open_until = until,
            other => self.effects.push(Effect::AskServer(other)),
        }
        Reply::Done
    }

    fn exit(&mut self, succeeded: bool) {
        self.exit_with(succeeded, None);
    }

    fn exit_with(&mut self, succeeded: bool, damage: Option<valkey_operator_agent_core::Damage>) {
        self.effects.clear();
        let exit = Exit {
            succeeded,
            damage,
            lacked_databases: false,
            cause: "it ended".into(),
            files: self.files,
        };
        self.handle(Event::ServerExited(exit));
    }

    /// The next container, with what this one has saved.
    fn restart_container(&mut self) {
        self.agent = Agent::new(
            self.now(),
            BOOT + 1,
            self.config.clone(),
            self.agent.persisted().clone(),
            self.was_primary,
        );
        self.wait(0);
    }

    fn renew_write_lease(&mut self, age_ms: u64) -> bool {
        self.command(|boot, now_ms| Command::RenewWriteLease { boot, clock_ms: now_ms - age_ms })
    }

    /// Whether any effect prints with these words.
    fn did(&self, words: &str) -> bool {
        self.effects.iter().any(|effect| format!("{effect:?}").contains(words))
    }

    /// Sends SIGTERM, and returns when it is passed on to the server.
    fn milliseconds_to_stop(&mut self) -> u64 {
        self.handle(Event::Terminate);
        (0..)
            .step_by(50)
            .find(|_| {
                self.did("TerminateServer") || {
                    self.wait(50);
                    false
                }
            })
            .unwrap()
    }
}

#[test]
fn a_write_lease_counts_from_the_status_that_it_answers() {
    let mut pod = Pod::running(replication_mode(), false, standalone(PRIMARY));
    assert_eq!(pod.settings["min-replicas-to-write"], "1");
    assert!(pod.renew_write_lease(1000));
    assert_eq!(pod.fence_open_until, pod.elapsed + Duration::from_secs(4));
}

#[test]
fn a_late_command_is_void() {
    let mut pod = Pod::running(replication_mode(), false, standalone(PRIMARY));
    pod.wait(60_000);
    assert!(!pod.renew_write_lease(5001));
    assert!(
        !pod.agent.accept(pod.now(), Command::RenewWriteLease { boot: BOOT, clock_ms: 3_600_000 })
    );
    assert_eq!(pod.status().write_lease_left_ms, 0);
}

#[test]
fn a_command_about_an_earlier_run_is_void() {
    let mut pod = Pod::running(replication_mode(), false, standalone(PRIMARY));
    assert!(
        !pod.agent.accept(pod.now(), Command::ConfirmPrimary { boot: BOOT + 1, clock_ms: 1000 })
    );
    assert!(pod.renew_write_lease(0));
    pod.exit(false);
    assert_eq!((pod.status().phase, pod.status().write_lease_left_ms), (Phase::Running, 0));
    assert!(!pod.renew_write_lease(1));
}

#[test]
fn a_restarted_primary_serves_no_reads_until_it_is_promoted() {
    let mut pod = Pod::running(replication_mode(), true, standalone(DETACHED));
    assert_eq!(pod.settings["replica-serve-stale-data"], "no");
    pod.server = standalone(PRIMARY);
    pod.wait(500);
    assert_eq!(pod.settings["replica-serve-stale-data"], "yes");
}

#[test]
fn a_hung_server_is_not_ready() {
    let mut pod = Pod::running(replication_mode(), false, standalone(SYNCED));
    pod.server = None;
    pod.wait(2500);
    assert!(pod.agent.is_ready());
    pod.wait(1000);
    assert!(!pod.agent.is_ready() && pod.status().hung);
}

#[test]
fn the_agent_gives_up_after_five_quick_failures() {
    let mut pod = Pod::new(node_config(), false);
    let is_over = [(); 5].map(|()| {
        pod.wait(1000);
        pod.exit(false);
        pod.did("Exit(Some(\"it ended\"))")
    });
    assert_eq!(is_over, [false, false, false, false, true]);
}

#[test]
fn files_from_before_a_full_sync_count_as_no_data() {
    let mut pod = Pod::running(replication_mode(), true, standalone(SYNCED));
    for fields in [format!("{SYNCING} loading:1"), format!("{SYNCED} aof_rewrite_in_progress:1")] {
        pod.server = standalone(&fields);
        pod.wait(500);
    }
    pod.server = None;
    pod.exit(false);
    assert_eq!(pod.status().files, Some(DataState::NoData));
}

#[test]
fn a_full_sync_between_two_looks_leaves_no_trusted_file() {
    let mut pod = Pod::running(node_config(), true, Some(clustered(2, DETACHED)));
    assert!(pod.agent.persisted().aof_behind);
    pod.server = Some(clustered(2, SYNCED));
    pod.wait(2000);
    assert!(!pod.agent.persisted().aof_behind);
}

#[test]
fn a_clean_stop_shows_that_the_append_only_file_is_whole() {
    let is_behind_after = |succeeded| {
        let mut pod = Pod::running(node_config(), true, Some(clustered(2, DETACHED)));
        pod.milliseconds_to_stop();
        pod.exit(succeeded);
        pod.agent.persisted().aof_behind
    };
    assert_eq!([true, false].map(is_behind_after), [false, true]);
}

#[test]
fn a_server_that_waits_for_the_data_notes_no_position() {
    let mut pod = Pod::running(replication_mode(), true, standalone(DETACHED));
    assert_eq!(pod.agent.persisted().position, None);
    pod.exit(false);
    assert_eq!(pod.status().files, Some(DataState::NoData));
}

/// What the next container makes of the files of a server that stopped on request.
fn after_a_clean_stop(role: &str) -> Pod {
    let mut pod = Pod::running(replication_mode(), true, standalone(role));
    pod.milliseconds_to_stop();
    pod.exit(true);
    pod.server = None;
    pod.restart_container();
    pod
}

#[test]
fn only_a_primarys_files_are_complete_in_replication_mode() {
    assert_eq!(after_a_clean_stop(PRIMARY).status().files, Some(DataState::CleanShutdown));
    assert!(matches!(
        after_a_clean_stop(SYNCED).status().files,
        Some(DataState::CrashedAof(Some(_)))
    ));
}

#[test]
fn a_clean_stop_counts_for_one_start() {
    let mut pod = after_a_clean_stop(PRIMARY);
    pod.exit(false);
    assert!(matches!(pod.status().files, Some(DataState::CrashedAof(_))));
}

#[test]
fn a_former_primary_starts_without_its_open_slots() {
    let mut pod = Pod { nodes: Some(nodes(1)), ..Pod::new(node_config(), false) };
    let line =
        format!("{} 10.0.0.2:6379@16379 myself,master - 0 0 6 connected 0-16383", "2".repeat(40));
    pod.peer = PeerReply::View(
        NodeView::new(
            [10, 0, 0, 2].into(),
            info("config_file:/db-0-1.uid.conf"),
            line.parse().unwrap(),
        )
        .into(),
    );
    pod.wait(0);
    assert!(
        pod.did("CloseOpenSlots") && pod.did("AsFormerPrimary") && pod.status().role_unconfirmed
    );
}

#[test]
fn a_new_single_pod_waits_for_the_operator() {
    let mut pod = Pod::running(
        NodeConfig { single_pod: true, members: 1, ..replication_mode() },
        true,
        standalone(PRIMARY),
    );
    assert!(pod.did("is_detached_replica: true"));
    pod.exit(false);
    assert!(pod.did("is_detached_replica: false"), "no other pod can have its place");
}

#[test]
fn a_pod_without_a_volume_loads_no_old_snapshot() {
    let sets_aside = |has_volume| {
        Pod::running(replication_mode(), has_volume, None).did("SetAside([AppendOnly, Snapshot])")
    };
    assert_eq!([false, true].map(sets_aside), [true, false]);
}

#[test]
fn credentials_of_another_namespace_start_no_server() {
    let mut pod = Pod::running(
        NodeConfig { server_name: "db.original.svc".into(), ..node_config() },
        false,
        None,
    );
    assert!(!pod.did("StartServer"));
    pod.handle(Event::ConfigChanged(Config { node: node_config().into(), ..pod.config.clone() }));
    pod.wait(1000);
    assert!(pod.did("StartServer"));
}

#[test]
fn data_without_its_node_id_counts_as_damaged() {
    let mut pod = Pod::new(node_config(), true);
    pod.files.aof = Some(UNIX_EPOCH);
    pod.wait(1000);
    let status = pod.status();
    assert_eq!((status.phase, status.damaged), (Phase::StartBlocked, true));
    assert!(status.detail.unwrap().contains("no nodes.conf") && !pod.did("SetAside"));
}

#[test]
fn a_server_of_another_shard_at_a_reused_address_is_no_peer() {
    let promotes = |name| {
        let mut pod = Pod {
            nodes: Some(nodes(1)),
            peer: peer(name, SYNCED),
            ..Pod::new(node_config(), false)
        };
        pod.wait(0);
        pod.did("Promote")
    };
    assert_eq!(["db-0-1", "db-1-1", "other-0-1"].map(promotes), [true, false, false]);
}

fn stopping_primary(replica: &str, has_volume: bool) -> Pod {
    Pod {
        peer: peer("db-0-1", replica),
        ..Pod::running(node_config(), has_volume, Some(clustered(1, PRIMARY)))
    }
}

#[test]
fn a_primary_that_has_asked_for_its_replacement_gets_no_write_lease() {
    let mut pod = stopping_primary(SYNCED, true);
    pod.effects.clear();
    pod.handle(Event::Terminate);
    assert!(
        matches!(pod.effects[..], [Effect::SaveState, Effect::Promote(_)]),
        "{:?}",
        pod.effects
    );
    assert!(!pod.renew_write_lease(0));
}

#[test]
fn only_a_replica_that_still_follows_is_promoted() {
    let mut pod = stopping_primary(SYNCED, true);
    pod.handle(Event::Terminate);
    let Some(Effect::Promote(promotion)) = pod.effects.last() else { panic!("{:?}", pod.effects) };
    let views = [clustered(2, SYNCED), clustered(2, SYNCING), clustered(1, PRIMARY)];
    assert_eq!(views.map(|view| promotion.is_fit(&view)), [true, false, false]);
}

#[test]
fn a_stopping_primary_without_a_volume_waits_for_its_replica() {
    assert_eq!(
        [true, false]
            .map(|has_volume| stopping_primary(SYNCING, has_volume).milliseconds_to_stop()),
        [3000, 30_000]
    );
}

#[test]
fn a_server_is_not_stopped_until_its_rewrite_is_seen_to_end() {
    let time = |rewrites| {
        let server = standalone(&format!("{SYNCED} aof_rewrite_in_progress:{rewrites}"));
        Pod::running(replication_mode(), true, server).milliseconds_to_stop()
    };
    assert_eq!([0, 1].map(time), [1000, 30_000]);
}

#[test]
fn a_tenure_with_writes_is_remembered_after_it_has_ended() {
    let mut pod = Pod::running(node_config(), false, Some(clustered(1, PRIMARY)));
    let tenure = pod.status().tenure.unwrap().id;
    pod.server = Some(clustered(2, SYNCED));
    pod.wait(1000);
    assert_eq!((pod.status().tenure, pod.status().last_writable_tenure), (None, Some(tenure)));
}

#[test]
fn a_stopping_replica_stays_for_a_moment() {
    for (node, server) in
        [(node_config(), Some(clustered(2, SYNCED))), (replication_mode(), standalone(SYNCED))]
    {
        assert_eq!(Pod::running(node, false, server).milliseconds_to_stop(), 1000);
    }
}

#[test]
fn in_replication_mode_a_stopping_primary_finishes_the_only_copy() {
    let mut server = standalone(PRIMARY);
    server.iter_mut().for_each(|view| view.info.syncing_replicas = 1);
    let time = |has_volume| {
        Pod::running(replication_mode(), has_volume, server.clone()).milliseconds_to_stop()
    };
    assert_eq!([true, false].map(time), [0, 30_000]);
}

#[test]
fn a_copy_syncs_again_only_from_a_source_that_has_its_writes() {
    let endpoint = Endpoint { host: "source".into(), port: 6379 };
    let source = Some(Source {
        endpoint,
        user: None,
        password: None,
        ca: None,
        identity: None,
        sentinel: None,
    });
    let unlinked = standalone(
        "role:slave master_host:source master_port:6379 master_link_down_since_seconds:1",
    );
    let mut pod = Pod::running(NodeConfig { source, ..replication_mode() }, false, unlinked);
    let mut after = |event, milliseconds| {
        pod.handle(event);
        pod.wait(milliseconds);
        pod.may_sync_from_source
    };
    assert!(!after(Event::SourceChecked { has_our_writes: false }, 0));
    assert!(after(Event::SourceChecked { has_our_writes: true }, 0));
    assert!(!after(Event::Timer, 3000), "the source may have restarted since");
}

#[test]
fn a_sync_that_would_not_fit_beside_the_old_copy_starts_from_an_empty_server() {
    let is_killed = |percent: u64, has_volume| {
        let held = format!("{SYNCED} db0:keys=1 used_memory:{}", (1 << 30) / 100 * percent);
        let mut pod = Pod::running(replication_mode(), has_volume, standalone(&held));
        pod.server = standalone(SYNCING);
        pod.wait(500);
        pod.did("KillServer")
    };
    assert_eq!(
        [is_killed(29, false), is_killed(31, false), is_killed(60, true)],
        [false, true, false]
    );
}

#[test]
fn a_new_replica_does_not_vote_out_a_primary_that_is_back() {
    let mut pod = Pod::running(node_config(), false, Some(clustered(2, SYNCING)));
    assert_eq!(pod.settings["cluster-replica-no-failover"], "yes");
    pod.server = Some(clustered(2, SYNCED));
    pod.wait(500);
    assert_eq!(pod.settings["cluster-replica-no-failover"], "no");
}

#[test]
fn an_evicted_primary_switches_over_first() {
    let mut pod = stopping_primary(SYNCED, true);
    pod.handle(Event::Terminate);
    assert!(pod.did("replica: 10.0.0.2, how: Coordinated") && !pod.did("TerminateServer"));
}

#[test]
fn in_replication_mode_a_stopping_primary_waits_for_the_operator() {
    let time = |replicas| {
        let mut server = standalone(PRIMARY);
        server.iter_mut().for_each(|view| view.info.prompt_replicas = replicas);
        Pod::running(replication_mode(), true, server).milliseconds_to_stop()
    };
    assert_eq!([0, 1].map(time), [0, 5000]);
}

#[test]
fn files_that_arrive_while_the_start_is_blocked_are_seen() {
    let mut pod = Pod { nodes: Some(nodes(1)), ..Pod::new(node_config(), true) };
    pod.wait(1000);
    assert_eq!(pod.status().phase, Phase::StartBlocked);
    pod.files.aof = Some(UNIX_EPOCH);
    pod.wait(250);
    assert!(pod.did("StartServer"));
}
