//! What happens between SIGTERM and stopping the server.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use valkey_topology::guard::{Peer, candidate};
use valkey_topology::{Failover, NodeEntry, NodeView, Version};

use crate::agent::Agent;
use crate::peers;

/// The primary may have been told to stop at the same moment, and needs its replica a little longer.
const REPLICA_LINGER: Duration = Duration::from_secs(1);
/// Lets clients be redirected instead of cut off, and the new roles reach every `nodes.conf`.
const DEMOTED_LINGER: Duration = Duration::from_millis(500);
/// Valkey abandons a coordinated failover after this long.
const ATTEMPT: Duration = Duration::from_secs(5);
/// How long to look for a replica that does not answer.
const SEARCH: Duration = Duration::from_secs(3);
/// Valkey 8.0 splits the vote when several shards hold an election at once.
const STAGGER: Duration = Duration::from_millis(250);

type Views = watch::Receiver<Option<NodeView>>;

/// Hands the primary role over if there is one, leaving half of the grace period for the shutdown.
pub async fn prepare(agent: &Agent, views: Views) {
    let work = async {
        match agent.mounted().config.replication_mode {
            true => await_operator(agent, views).await,
            false => step_down(agent, views).await,
        }
    };
    if timeout(agent.pod.grace / 2, work).await.is_err() {
        tracing::warn!("no replica took over in time");
    }
}

/// With cluster mode off only the operator can send clients elsewhere, so only it hands over.
async fn await_operator(agent: &Agent, views: Views) {
    let began = Instant::now();
    let is_primary = |view: &NodeView| view.owns_slots() || view.info.switching_over;
    let is_worth_waiting = |view: &NodeView| {
        let has_candidate = view.info.prompt_replicas > 0 && began.elapsed() < ATTEMPT;
        has_candidate
            || view.info.switching_over
            || (view.info.syncing_replicas > 0 && !agent.pod.persistent)
    };
    if !views.borrow().as_ref().is_some_and(is_primary) {
        sleep(REPLICA_LINGER).await;
    }
    while views.borrow().as_ref().is_some_and(|view| is_primary(view) && is_worth_waiting(view)) {
        sleep(Duration::from_millis(50)).await;
    }
}

async fn step_down(agent: &Agent, mut views: Views) {
    let began = Instant::now();
    let Some(at_signal) = views.borrow().clone() else { return };
    if !at_signal.owns_slots() && at_signal.nodes.shard_mates().any(NodeEntry::owns_slots) {
        sleep_until(began + REPLICA_LINGER).await;
        let asked = |view: &NodeView| {
            view.info.coordinated_failovers > at_signal.info.coordinated_failovers
        };
        let settled = |view: &Option<NodeView>| {
            view.as_ref().is_none_or(|view| view.owns_slots() || !asked(view))
        };
        let _stop_anyway = timeout(REPLICA_LINGER, views.wait_for(settled)).await.is_ok();
    }
    if at_signal.info.version < Version(8, 1, 0) && at_signal.owns_slots() {
        sleep(STAGGER * u32::from(agent.mounted().me.shard % 4)).await;
    }
    // Whoever hands the role to us while we are stopping is stopping too.
    let mut predecessor = at_signal.follows();
    loop {
        let Some(me) = views.borrow().clone().filter(NodeView::owns_slots) else { return };
        let mounted = agent.mounted();
        let mut peers = peers::survey(&mounted, Some(&me.nodes)).await;
        peers.retain(|peer| {
            peer.view().map_or(predecessor.is_none(), |view| Some(view.id()) != predecessor)
        });

        if let Some(candidate) = candidate(&me, &peers) {
            if switch_over(agent, &me, candidate).await {
                predecessor = Some(candidate.id());
                sleep(DEMOTED_LINGER).await;
                continue;
            }
        } else {
            let is_catching_up =
                peers.iter().filter_map(Peer::view).any(|peer| peer.follows() == Some(me.id()));
            let may_appear =
                began.elapsed() < SEARCH && peers.iter().any(|peer| !matches!(peer, Peer::Refused));
            // With a volume the data stays here, so a replica that is far behind is not worth the wait.
            if !(may_appear || (is_catching_up && !agent.pod.persistent)) {
                return;
            }
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn switch_over(agent: &Agent, me: &NodeView, candidate: &NodeView) -> bool {
    tracing::info!(replica = %candidate.ip, "handing over");
    agent.set_role_unconfirmed(true);
    match peers::promote(&agent.mounted(), candidate.ip, me.id(), Failover::Coordinated).await {
        Ok(node) => peers::has_won(&node, ATTEMPT).await,
        Err(error) => {
            tracing::warn!(replica = %candidate.ip, "cannot hand over: {error}");
            false
        }
    }
}
