use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use valkey_operator_agent_core::{FENCE_CLOSED, Values};
use valkey_operator_contract::port;
use valkey_topology::{
    Address, ClusterNodes, Endpoint, Info, Liveness, NodeEntry, NodeId, NodeView, OpenSlot,
    Position, Replica, Role, Slot, SlotSet, Upstream, Version,
};

use super::NODE_TIMEOUT;
use super::migration::Job;
use crate::{Keys, Millis, TICK};

/// A primary that has just started serves nothing for this long.
const WRITABLE_DELAY: Millis = 2000;

/// What a node believes of one node, itself included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub ip: Option<IpAddr>,
    pub follows: Option<NodeId>,
    pub epoch: u64,
    pub slots: SlotSet,
    /// Those of its slots that it no longer claims. Any claim to them wins.
    pub disowned: SlotSet,
    /// Replicas take their primary's. A node that loses its slots follows only a node with the same.
    pub family: NodeId,
}

/// What `nodes.conf` keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodesFile {
    pub id: NodeId,
    pub(super) current_epoch: u64,
    pub(super) entries: BTreeMap<NodeId, Entry>,
    pub(super) open: BTreeMap<Slot, OpenSlot>,
}

impl Entry {
    pub(super) fn stranger(id: NodeId, ip: Option<IpAddr>) -> Self {
        Self {
            ip,
            follows: None,
            epoch: 0,
            slots: SlotSet::default(),
            disowned: SlotSet::default(),
            family: id,
        }
    }
}

impl NodesFile {
    pub(super) fn fresh(id: NodeId) -> Self {
        Self {
            id,
            current_epoch: 0,
            entries: [(id, Entry::stranger(id, None))].into(),
            open: BTreeMap::new(),
        }
    }

    pub(super) fn bump_epoch(&mut self) {
        let highest =
            self.entries.values().map(|entry| entry.epoch).fold(self.current_epoch, u64::max);
        if self.me().epoch == 0 || self.me().epoch != highest {
            self.current_epoch += 1;
            self.me_mut().epoch = self.current_epoch;
        }
    }

    pub(super) fn me(&self) -> &Entry {
        &self.entries[&self.id]
    }

    pub(super) fn me_mut(&mut self) -> &mut Entry {
        self.entries.get_mut(&self.id).expect("a node knows itself")
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = (NodeId, &Entry)> {
        self.entries
            .iter()
            .filter(|(_, entry)| !entry.slots.is_empty())
            .map(|(id, entry)| (*id, entry))
    }

    pub(super) fn quorum(&self) -> usize {
        self.owners().count() / 2 + 1
    }

    pub fn close_open_slots(&mut self) {
        self.open.clear();
    }

    /// As the agent reads it before a start.
    pub fn parsed(&self) -> ClusterNodes {
        self.describe(|_| (Liveness::Alive, 0))
    }

    fn describe(&self, contact: impl Fn(NodeId) -> (Liveness, Millis)) -> ClusterNodes {
        let describe = |(&id, entry): (&NodeId, &Entry)| NodeEntry {
            id,
            address: Address { ip: entry.ip, ..Address::default() },
            role: entry.follows.map_or(Role::Primary, |primary| Role::Replica(Some(primary))),
            liveness: contact(id).0,
            connected: contact(id).0 == Liveness::Alive,
            answered_ms: contact(id).1,
            epoch: entry.epoch,
            slots: entry.slots.clone(),
            open_slots: if id == self.id {
                self.open.values().copied().collect()
            } else {
                Vec::new()
            },
        };
        let others = self.entries.iter().filter(|(id, _)| **id != self.id).map(describe).collect();
        ClusterNodes::new(describe((&self.id, self.me())), others)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    Down,
    /// Copying from the process with this run ID.
    Syncing {
        run: NodeId,
        until: Millis,
    },
    Up {
        run: NodeId,
    },
}

#[derive(Clone, Debug)]
pub struct Server {
    pub ip: IpAddr,
    pub file: NodesFile,
    pub keys: Keys,
    /// The one replication user that it signs in as and knows.
    pub user: u16,
    pub user_on: bool,
    /// `min-replicas-to-write`.
    pub min_replicas: usize,
    /// 0 demands no replica.
    max_lag: Millis,
    /// When it closes the fence by itself.
    pub fence_timer: Option<Millis>,
    pub is_on_loopback: bool,
    pub(super) sync_requests: u64,
    /// `cluster-replica-no-failover`.
    pub no_failover: bool,
    pub run: NodeId,
    pub version: Version,
    pub standalone: bool,
    /// Whether clients are connected. In Replication mode, only those that the Service led here are.
    pub has_clients: bool,
    pub has_aof: bool,
    /// How long it takes to load a full sync, and then again to rewrite its append-only file.
    pub load_time: Millis,
    pub loading_until: Millis,
    pub rewriting_until: Millis,
    /// When it last finished loading a full sync.
    pub synced_at: Option<Millis>,
    /// Keys that it has sent to another shard.
    pub sent: Keys,
    /// Keys that it has deleted on losing their slots to a node that it did not know to be of its own shard.
    pub dropped: Keys,
    /// When its stall ends, when it began, and whether it took writes before.
    pub(super) stall: Option<(Millis, Millis, bool)>,
    /// Newest first.
    pub(super) jobs: Vec<Job>,
    /// When it last won an election that it had called by itself.
    pub elected: Option<Millis>,
    /// When its last promotion was decided, and when that was carried out.
    pub promoted: Option<(Millis, Millis)>,
    pub(super) started: Millis,
    /// While a replica takes over.
    pub paused_until: Millis,
    pub history: NodeId,
    pub earlier_history: Option<NodeId>,
    pub(super) offset: u64,
    pub(super) link: Link,
    /// Where it last knew its primary to be. It keeps dialling there after the bus has seen a stranger.
    pub(super) upstream: Option<IpAddr>,
    /// When its primary last sent anything, if it ever has.
    pub(super) last_linked: Option<Millis>,
    /// When each replica last acknowledged, and what. One stays here until its link is known to be closed.
    pub(super) acknowledged: BTreeMap<IpAddr, (Millis, u64)>,
    pub(super) heard: BTreeMap<NodeId, Millis>,
    /// Since when it has held each node to be failed.
    pub(super) failed: BTreeMap<NodeId, Millis>,
    pub(super) banned: BTreeMap<NodeId, Millis>,
    pub(super) last_in_minority: Option<Millis>,
    pub(super) serving: bool,
    pub(super) failover_requests: u64,
    pub(super) coordinated_failovers: u64,
}

impl Server {
    pub(super) fn new(
        ip: IpAddr,
        user: u16,
        mut file: NodesFile,
        keys: Keys,
        run: NodeId,
        now: Millis,
    ) -> Self {
        file.me_mut().ip = Some(ip);
        // A primary drops the keys of slots that its file gives to others.
        let others = file.owners().filter(|(id, _)| *id != file.id && file.me().follows.is_none());
        let foreign = others
            .map(|(_, owner)| &owner.slots)
            .collect::<SlotSet>()
            .difference(&file.open.keys().copied().collect());
        let keys = keys - Keys::of_slots(&foreign);
        Self {
            ip,
            upstream: file.me().follows.and_then(|primary| file.entries.get(&primary)?.ip),
            file,
            keys,
            user,
            user_on: false,
            min_replicas: 0,
            no_failover: false,
            run,
            version: Version(9, 1, 0),
            standalone: false,
            has_clients: false,
            max_lag: 11_000,
            fence_timer: None,
            is_on_loopback: false,
            sync_requests: 0,
            has_aof: false,
            load_time: 0,
            loading_until: 0,
            rewriting_until: 0,
            synced_at: None,
            sent: Keys::default(),
            dropped: Keys::default(),
            stall: None,
            jobs: Vec::new(),
            elected: None,
            promoted: None,
            started: now,
            paused_until: 0,
            history: run,
            earlier_history: None,
            offset: 0,
            link: Link::Down,
            last_linked: None,
            acknowledged: BTreeMap::new(),
            heard: BTreeMap::new(),
            failed: BTreeMap::new(),
            banned: BTreeMap::new(),
            last_in_minority: None,
            serving: false,
            failover_requests: 0,
            coordinated_failovers: 0,
        }
    }

    pub fn slots(&self) -> &SlotSet {
        &self.file.me().slots
    }

    pub fn owned_or_open_slots(&self) -> SlotSet {
        self.slots().union(&self.file.open.keys().copied().collect())
    }

    pub fn epoch(&self) -> u64 {
        self.file.me().epoch
    }

    pub fn follows(&self) -> Option<NodeId> {
        self.file.me().follows
    }

    pub fn configure(&mut self, values: &Values, now: Millis) {
        let number = |value: &String| value.parse::<u64>().expect("a number");
        for (name, value) in values {
            match *name {
                "min-replicas-to-write" => self.min_replicas = number(value) as usize,
                "appendonly" => {
                    self.has_aof = value == "yes";
                    self.rewriting_until = now + self.load_time.next_multiple_of(TICK).max(TICK);
                }
                "bind" => self.is_on_loopback = !value.contains('*'),
                "min-replicas-max-lag" if value == "0" => self.max_lag = 0,
                // Valkey compares whole seconds.
                "min-replicas-max-lag" => self.max_lag = (number(value) + 1) * 1000,
                "cluster-replica-no-failover" => self.no_failover = value == "yes",
                _ => {}
            }
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.stall.is_some()
    }

    pub fn is_loading(&self, now: Millis) -> bool {
        now < self.loading_until
    }

    /// After a full sync the old append-only file stays on disk, until a new one has been written.
    pub fn is_rewriting(&self, now: Millis) -> bool {
        self.has_aof && now < self.rewriting_until
    }

    pub fn appends(&self, now: Millis) -> bool {
        self.has_aof && !self.is_rewriting(now)
    }

    pub fn takes_writes(&self, now: Millis) -> bool {
        !self.slots().is_empty()
            && now >= self.paused_until
            && self.accepts_keys(now)
            && (self.has_clients || !self.standalone)
    }

    pub(super) fn accepts_keys(&self, now: Millis) -> bool {
        (self.serving || self.standalone)
            && !self.is_stalled()
            && !self.is_loading(now)
            && (self.max_lag == 0 || self.replicas_within(now, self.max_lag) >= self.min_replicas)
    }

    /// Whether clients get an error for a write, and neither wait nor are redirected.
    pub fn refuses_writes(&self, now: Millis) -> bool {
        let is_asked = if self.standalone { self.has_clients } else { !self.slots().is_empty() };
        is_asked && !self.is_stalled() && now >= self.paused_until && !self.takes_writes(now)
    }

    pub fn set_max_lag(&mut self, (name, seconds): (&'static str, u64)) {
        self.configure(&Values::from([(name, seconds.to_string())]), self.started);
    }

    /// A new key in a slot that is leaving is sent on.
    pub fn served_slots(&self) -> SlotSet {
        let leaving =
            self.file.open.values().filter(|open| matches!(open, OpenSlot::Migrating { .. }));
        if self.file.open.is_empty() {
            self.slots().clone()
        } else {
            self.slots().difference(&leaving.map(|open| open.slot()).collect())
        }
    }

    pub fn write(&mut self, key: usize) {
        self.keys.insert(key);
        self.offset += 1;
    }

    fn replicas_within(&self, now: Millis, time: Millis) -> usize {
        self.acknowledged.values().filter(|&&(when, _)| now - when < time).count()
    }

    fn last_heard(&self, id: NodeId) -> Millis {
        self.heard.get(&id).copied().unwrap_or(self.started)
    }

    pub(super) fn suspects(&self, id: NodeId, now: Millis) -> bool {
        // The timeout runs from the first ping, which follows a start by half of it.
        id != self.file.id
            && now
                > self.heard.get(&id).copied().unwrap_or(self.started + NODE_TIMEOUT / 2)
                    + NODE_TIMEOUT
    }

    pub(super) fn update_state(&mut self, now: Millis) {
        if self.fence_timer.take_if(|due| *due <= now).is_some() {
            self.set_max_lag(FENCE_CLOSED);
        }
        if now < self.started.max(self.loading_until) + WRITABLE_DELAY
            && self.follows().is_none()
            && !self.serving
        {
            return;
        }
        let in_touch = self
            .file
            .owners()
            .filter(|&(id, _)| !self.suspects(id, now) && !self.failed.contains_key(&id))
            .count();
        if in_touch < self.file.quorum() {
            self.last_in_minority = Some(now);
        }
        let rejoin_delay = if self.follows().is_none() && !self.serving { NODE_TIMEOUT } else { 1 };
        self.serving = self.last_in_minority.is_none_or(|when| now - when >= rejoin_delay);
    }

    pub(super) fn follow(&mut self, primary: NodeId) {
        let family = self.file.entries[&primary].family;
        self.upstream = self.file.entries[&primary].ip;
        if self.follows().is_none() {
            self.last_linked = None;
        }
        let me = self.file.me_mut();
        (me.follows, me.family, me.slots) = (Some(primary), family, SlotSet::default());
        (self.link, self.paused_until) = (Link::Down, 0);
        self.acknowledged.clear();
    }

    pub fn view(&self, now: Millis) -> NodeView {
        let mut info = Info::default();
        info.version = self.version;
        info.run_id = self.run.to_string();
        (info.clock_ms, info.uptime_seconds) = (now, (now - self.started) / 1000);
        info.loading = self.is_loading(now).then_some(0);
        info.keys = if info.loading.is_some() { 0 } else { self.keys.count() };
        (info.persistence.aof, info.persistence.rewriting) = (self.has_aof, self.is_rewriting(now));
        info.position = Position { replication_id: self.history.to_string(), offset: self.offset };
        info.previous_replication_id =
            self.earlier_history.map(|id| id.to_string()).unwrap_or_default();
        info.upstream = self.follows().map(|_| Upstream {
            linked: matches!(self.link, Link::Up { .. }) && !self.is_loading(now),
            syncing: matches!(self.link, Link::Syncing { .. }) || self.synced_at > Some(now),
            has_synced: self.last_linked.is_some(),
            silent_seconds: self.last_linked.map_or(0, |when| (now - when) / 1000),
        });
        let replica = |(&ip, &(when, offset)): (&IpAddr, &(Millis, u64))| Replica {
            ip,
            online: true,
            offset,
            lag_seconds: (now - when) / 1000,
        };
        (info.replicas, info.sync_requests) =
            (self.acknowledged.iter().map(replica).collect(), self.sync_requests);
        info.prompt_replicas = self.replicas_within(now, 2000);
        info.good_replicas = (self.min_replicas > 0 && self.max_lag > 0)
            .then(|| self.replicas_within(now, self.max_lag) as u32);
        (info.cluster_ok, info.current_epoch) = (self.serving, self.file.current_epoch);
        (info.failover_requests, info.coordinated_failovers) =
            (self.failover_requests, self.coordinated_failovers);
        if self.standalone {
            (info.standalone, info.cluster_ok) = (true, true);
            let port = |ip: IpAddr| {
                if Some(ip) == Endpoint::nowhere().ip() {
                    Endpoint::nowhere().port
                } else {
                    port::TLS
                }
            };
            info.source = self.upstream.map(|ip| Endpoint { host: ip.to_string(), port: port(ip) });
            return NodeView::standalone(self.ip, info);
        }
        let liveness = |id| match (self.failed.contains_key(&id), self.suspects(id, now)) {
            (true, _) => Liveness::Failed,
            (false, true) => Liveness::Suspected,
            (false, false) => Liveness::Alive,
        };
        let nodes = self.file.describe(|id| (liveness(id), self.last_heard(id)));
        let mut view = NodeView::new(self.ip, info, nodes);
        view.migrations = self.jobs.iter().map(|job| job.told.clone()).collect();
        view
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (me, keys) = (self.file.me(), self.keys.count());
        write!(f, "{:?} at {} has {keys} keys, and ", self.file.id, self.ip)?;
        match me.follows {
            Some(primary) => write!(f, "follows {primary:?}"),
            None => write!(f, "slots [{}] in epoch {}", me.slots, me.epoch),
        }
    }
}
