//! The procedure that runs before every start of the server.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;
use valkey_operator_contract::Phase;
use valkey_topology::ClusterNodes;
use valkey_topology::guard::{DataState, Peer, PromotionKind, Start, StartFacts, decide_start};

use crate::agent::Agent;
use crate::crash::Damage;
use crate::{nodes_file, peers};

const VOTE_TIMEOUT: Duration = Duration::from_secs(2);
const GLANCE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(250);
const LACKS_ID: &str = "its volume has data and no nodes.conf; if mode Replication wrote it, create the resource in that mode";

/// The operator replaces those that were copied with the namespace.
async fn await_own_credentials(agent: &Agent) {
    if agent.mounted().is_of_another_namespace(&agent.pod) {
        tracing::warn!("not starting the server: its credentials are from another namespace");
    }
    while agent.mounted().is_of_another_namespace(&agent.pod) {
        agent.board.rest(RETRY).await;
    }
}

/// Returns once the server may start, with the rule that allows it and what it means if it owns slots.
pub async fn clear(agent: &Agent, damage: Option<Damage>) -> Result<(Start, PromotionKind)> {
    await_own_credentials(agent).await;
    if agent.pod.is_memory_only(&agent.settings()) {
        // The server has written none of its data there, so whatever is there is a stray.
        agent.data.set_data_aside()?;
        agent.data.discard_unfinished_syncs();
    }
    let standalone = agent.mounted().config.replication_mode;
    nodes_file::mend(&agent.data, damage == Some(Damage::NodesFile))?;
    let last_namespace = agent.data.notes().namespace.clone();
    if last_namespace.is_some() && last_namespace != agent.pod.namespace {
        nodes_file::forget_addresses(&agent.data)?;
    }
    agent.data.notes().namespace.clone_from(&agent.pod.namespace);
    let known = nodes_file::read(&agent.data).filter(|_| !standalone);
    let myself = known.as_ref().map(ClusterNodes::myself);
    if damage == Some(Damage::NewerFormat) && !myself.is_some_and(|me| me.owns_slots()) {
        // An upgrade was taken back after this replica. Its primary has everything that the files have.
        let peers = peers::survey(&agent.mounted(), known.as_ref()).await;
        if peers
            .iter()
            .filter_map(Peer::view)
            .any(|peer| peer.owns_slots() && peer.info.loading.is_none())
        {
            agent.data.set_data_aside()?;
        }
    }
    // Without its ID, a node cannot show that its data is the shard's.
    let files = agent.data.files();
    let lacks_id = !standalone && known.is_none() && files.has_data();
    let damaged = damage == Some(Damage::Data) || files.lacks_aof_manifest() || lacks_id;
    agent.board.lock().status.damaged = damaged;
    let mut vote_failed = false;
    loop {
        agent.refresh_mounted();
        let mounted = agent.mounted();
        let disk =
            if damaged { DataState::Damaged } else { agent.data.files().assess(&agent.settings()) };
        let disk = if standalone { disk.if_ever_admitted() } else { disk };
        agent.board.lock().status.files = standalone.then(|| disk.clone());
        let needs_peers = damaged || myself.is_some_and(|me| me.owns_slots());
        let peers = match agent.board.status().phase {
            _ if !needs_peers => Vec::new(),
            Phase::StartBlocked => peers::search(&mounted, known.as_ref()).await,
            // With all of its data, a node only saves itself a detour by hearing of a successor now.
            _ if disk == DataState::CleanShutdown => {
                timeout(GLANCE, peers::survey(&mounted, known.as_ref())).await.unwrap_or_default()
            }
            _ => peers::survey(&mounted, known.as_ref()).await,
        };
        let released = agent.board.lock().released;
        let facts = StartFacts {
            myself,
            disk,
            persistent: agent.pod.persistent || mounted.config.persistent,
            peers: &peers,
            vote_failed,
            released,
        };

        match (decide_start(&facts), myself) {
            (Start::Promote { replica, how }, Some(me)) => {
                tracing::info!(%replica, ?how, "promoting a replica before starting");
                agent.set_role_unconfirmed(true);
                match peers::promote(&mounted, replica, me.id, how).await {
                    Ok(node) => vote_failed |= !peers::has_won(&node, VOTE_TIMEOUT).await,
                    Err(error) => {
                        tracing::warn!(%replica, "cannot promote: {error}");
                        agent.board.rest(RETRY).await;
                    }
                }
            }
            (Start::Hold(why), _) => {
                let why = if lacks_id { LACKS_ID.to_owned() } else { why.to_string() };
                if agent.board.status().phase != Phase::StartBlocked {
                    tracing::warn!("not starting the server: {why}");
                }
                agent.board.enter(Phase::StartBlocked, Some(why.clone()));
                agent.board.set_unready(Some(format!("held: {why}")));
                agent.board.rest(RETRY).await;
            }
            (start, _) => {
                if damaged {
                    agent.data.set_data_aside()?;
                    agent.board.lock().status.damaged = false;
                }
                match start {
                    Start::Rejoin { .. } => {
                        agent.set_role_unconfirmed(true);
                        nodes_file::close_open_slots(&agent.data)?;
                    }
                    Start::Anew => {
                        // The data first: without its ID, it would look like a damaged node's.
                        agent.data.set_data_aside()?;
                        nodes_file::discard(&agent.data)?;
                    }
                    _ => {}
                }
                // With cluster mode off it is the operator that may make it primary, with these files.
                let as_if = if standalone { &Start::AsPrimary } else { &start };
                let promotion = match as_if.promotion(&facts.disk) {
                    // Files on a volume that are merely behind are still loaded, so the shard is not lost.
                    PromotionKind::EmptyRestart
                        if agent.pod.persistent && agent.data.files().has_data() =>
                    {
                        PromotionKind::CrashRestart
                    }
                    promotion => promotion,
                };
                // A new pod's predecessor may still be serving, which only the operator can know.
                let resumes = mounted.is_single_pod() && agent.pod.reign_marker().exists();
                return Ok((if resumes { Start::AsPrimary } else { start }, promotion));
            }
        }
    }
}
