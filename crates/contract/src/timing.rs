//! Every timer of the failover protocol, and the inequalities between them.
//!
//! `docs/internals/failover.md` explains the protocol. The operator counts on [`WRITE_LEASE`] and
//! [`MAX_REPLICA_LAG`] of agents that may be older than it is, so neither may be lowered.

use std::time::Duration;

pub use valkey_topology::SWITCHOVER_TIMEOUT;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn is_shorter(short: Duration, long: Duration) -> bool {
    short.as_millis() < long.as_millis()
}

// The fence of a single shard, and its write lease.

/// `min-replicas-max-lag`: a fenced primary stops writes once no replica has answered for this long.
pub const MAX_REPLICA_LAG: Duration = seconds(2);
/// When that primary has stopped for certain. Valkey counts the lag in whole seconds, once a second.
pub const FENCE_DELAY: Duration = MAX_REPLICA_LAG.saturating_add(seconds(2));
/// How long a write lease lets a fenced primary take writes with no replica.
pub const WRITE_LEASE: Duration = seconds(5);
/// The operator renews a write lease that has less than this left.
pub const WRITE_LEASE_RENEWAL: Duration = millis(3750);
/// Covers the agent's delay in ending a write lease, and clocks that run at different rates.
pub const MARGIN: Duration = millis(500);
/// When a write lease has ended for certain.
pub const WRITE_LEASE_EXPIRY: Duration = WRITE_LEASE.saturating_add(MARGIN);

/// How long an agent keeps the fence open by itself, from its last evidence that nobody is replacing its server.
pub const OWN_LEASE: Duration = FENCE_DELAY.saturating_sub(MARGIN);
/// An agent points its server at a primary only while that one's own lease has this much left.
/// The operator then sees the new link long before it would promote anyone.
pub const REJOIN_LEASE: Duration = millis(1500);

// In Cluster mode the operator waits for the write lease alone, so that must cover the fence too.
const _: () = assert!(is_shorter(FENCE_DELAY, WRITE_LEASE_EXPIRY));
// Otherwise writes would stop between two reconciles.
const _: () = assert!(is_shorter(SETTLED_REQUEUE, WRITE_LEASE_RENEWAL));
const _: () = assert!(is_shorter(WRITE_LEASE_RENEWAL, WRITE_LEASE));

// The quorum of several shards.

/// `cluster-node-timeout` in a small cluster, unless the spec has another.
pub const DEFAULT_NODE_TIMEOUT: Duration = seconds(2);

/// The same for a cluster of so many pods.
///
/// Each node pings every other twice in a node timeout, so this keeps a node's share of the bus about level.
pub fn node_timeout_for(pods: usize) -> Duration {
    match pods {
        ..=24 => DEFAULT_NODE_TIMEOUT,
        25..=48 => seconds(4),
        49..=96 => seconds(8),
        _ => seconds(15),
    }
}

/// How long a cut-off primary may still take writes, from when the others first suspect it.
///
/// They have waited a node timeout by then, and so has it. But nodes ping only every half of one, so its wait may have begun that much later.
pub fn quorum_delay(node_timeout: Duration) -> Duration {
    node_timeout / 2 + MARGIN
}

/// The same, from when a primary that gave it its quorum is known to have died.
pub fn quorum_delay_after_death(node_timeout: Duration) -> Duration {
    node_timeout + MARGIN
}

/// How long the operator waits where gossip alone may settle who is primary. A node stays marked as failed for two node timeouts.
pub fn gossip_timeout(node_timeout: Duration) -> Duration {
    2 * node_timeout + ELECTION
}

// The operator.

/// The longest time between two reconciles of a cluster that has replicas.
pub const SETTLED_REQUEUE: Duration = seconds(2);
/// How long the operator leaves to Valkey's own election, which takes under a second.
pub const ELECTION: Duration = seconds(2);
/// A step that changes a role is dropped if its snapshot is older, as after a freeze of the operator's process.
pub const ROLE_CHANGE_EXPIRY: Duration = seconds(2);
/// Likewise any other step. A leader that has lost its lease thus does nothing after the next has begun.
pub const PLAN_EXPIRY: Duration = seconds(4);
/// How long a leader that cannot renew its lease goes on, and how long the others wait for that lease.
pub const LEADER_GIVE_UP: Duration = seconds(10);
pub const LEADER_LEASE: Duration = seconds(15);
/// How often the leader renews it.
pub const LEADER_RENEWAL: Duration = seconds(2);
/// How long a watch may take to show a deletion.
pub const WATCH_LAG: Duration = seconds(5);
/// When a switchover that has not ended is given up.
pub const SWITCHOVER_EXPIRY: Duration = seconds(6);
/// A replica that lost its link this long before its primary failed does not replace one whose volume may return.
pub const STALE_REPLICA: Duration = seconds(30);
/// Kubernetes marks a node that it has not heard from for this long as not Ready.
pub const NODE_MONITOR_GRACE: Duration = seconds(50);
/// A node that is still Ready this long after a pod was deleted has stopped that pod.
pub const KUBELET_CONTACT: Duration = seconds(60);
/// How long the Service may still lead to a former primary. Some kube-proxies sync only every 10 s.
pub const SERVICE_LAG: Duration = seconds(15);
/// How long a pod's own Service, and its DNS name, may still lead to the pod that it has replaced.
pub const POD_SERVICE_LAG: Duration = seconds(10);
pub const DNS_CACHE: Duration = seconds(30);
/// After the API server's return, kube-proxy may take this long to ask it again.
pub const WATCH_BACKOFF: Duration = seconds(60);
/// A replica that has been out of sync for longer leaves the read Service.
pub const STALE_READS: Duration = seconds(10);
/// Long enough for a pod to be re-created. A longer wait for one needs a person.
pub const POD_RETURN: Duration = seconds(20);
/// Any wait that is longer needs a person.
pub const OVERDUE: Duration = seconds(90);

// The steps of two leaders never overlap.
const _: () = assert!(is_shorter(LEADER_GIVE_UP.saturating_add(PLAN_EXPIRY), LEADER_LEASE));
const _: () = assert!(is_shorter(LEADER_RENEWAL.saturating_mul(2), LEADER_GIVE_UP));
// Asking again while Valkey still waits for the replica would restart the switchover.
const _: () = assert!(is_shorter(SWITCHOVER_TIMEOUT, SWITCHOVER_EXPIRY));
// Otherwise a node that is cut off would pass for one that has stopped its pod.
const _: () = assert!(is_shorter(NODE_MONITOR_GRACE, KUBELET_CONTACT));
const _: () = assert!(is_shorter(KUBELET_CONTACT, OVERDUE));

// The agent.

/// For each step of asking another member's server.
pub const PEER_TIMEOUT: Duration = millis(500);
/// A server with all of its data only saves itself a detour by hearing of a newer primary before it starts.
pub const CLEAN_START_SURVEY: Duration = millis(100);
/// How long a replica gets to win the vote that its primary's agent has asked for.
pub const VOTE_TIMEOUT: Duration = ELECTION;
/// A stopping replica stays this long, because its primary may have been told to stop at the same moment.
pub const REPLICA_LINGER: Duration = seconds(1);
/// Its agent stays at most this long after it, until the primary's agent has seen that the server is gone.
pub const STOPPED_LINGER: Duration = seconds(2);
/// A stopped primary's agent exits once it has had no client to forward for this long.
pub const FORWARDING_IDLE: Duration = seconds(3);
/// Lets a former primary's clients be redirected, and the new roles reach every `nodes.conf`.
pub const DEMOTED_LINGER: Duration = millis(500);
/// How long a stopping primary looks for a replica that does not answer.
pub const REPLICA_SEARCH: Duration = seconds(3);
/// Valkey 8 splits the vote when several shards hold an election at once.
pub const ELECTION_STAGGER: Duration = millis(250);
/// After a longer gap between two looks at its server, an agent cannot tell that a switchover was all that happened.
pub const LONGEST_OBSERVATION_GAP: Duration = seconds(2);
/// How often an agent looks at a server that needs nothing.
pub const OBSERVATION_INTERVAL: Duration = millis(500);
/// A server that has left a request unanswered for this long is stalled, and its agent tells the replicas so at this interval.
pub const STALL_NOTICE: Duration = millis(400);
/// How long a replica calls no election after such a notice.
pub const STALL_HOLD: Duration = millis(1500);
/// A killed server that has not exited by then hangs in the kernel, as on a dead disk, and is left to the usual failover.
pub const KILLED_EXIT: Duration = millis(5000);
/// A server that stays stalled is killed after this long, unless the spec has another time.
pub const DEFAULT_STALL_TIMEOUT: Duration = seconds(30);

/// What `spec.stallTimeoutSeconds` comes to.
pub fn stall_timeout(configured_seconds: Option<u16>) -> Duration {
    configured_seconds.map_or(DEFAULT_STALL_TIMEOUT, |count| seconds(count.into()))
}

/// A server that has not answered its agent for this long is not Ready.
pub const HUNG_AFTER: Duration = seconds(3);
/// A replica is no longer Ready once its link to a live primary has been down for this long.
pub const LINK_DOWN_TIMEOUT: Duration = seconds(10);

/// The same with any node timeout. A dead primary passes for live for up to one and a half of those.
pub fn link_down_timeout(node_timeout: Duration) -> Duration {
    LINK_DOWN_TIMEOUT.max(2 * node_timeout)
}

// A replica must not turn unready while its primary's death is noticed.
const _: () = assert!(is_shorter(WRITE_LEASE_EXPIRY.saturating_add(ELECTION), LINK_DOWN_TIMEOUT));
// The replicas hear of a stall before the fence or a node timeout of 2 s could make them act on it.
const _: () = assert!(is_shorter(
    OBSERVATION_INTERVAL.saturating_add(STALL_NOTICE).saturating_add(PEER_TIMEOUT),
    MAX_REPLICA_LAG
));
const _: () = assert!(is_shorter(STALL_NOTICE.saturating_add(PEER_TIMEOUT), STALL_HOLD));
