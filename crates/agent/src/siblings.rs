//! Talks to the agents of the other members of this shard.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::{sleep, timeout};
use valkey_operator_agent_client::AgentClient;
use valkey_operator_agent_core::{
    Address, HandOver, PeerReply, PromotionOutcome, SiblingReply, SiblingSurvey,
};
use valkey_operator_client::Node;
use valkey_operator_contract::timing::PEER_TIMEOUT;
use valkey_operator_contract::{Notice, port};
use valkey_topology::RoleChange;

use crate::mounted::Mounted;
use crate::peers;

pub async fn survey(mounted: Arc<Mounted>, mut survey: SiblingSurvey) -> SiblingSurvey {
    let ask_address = async |address| (address, ask(&mounted, address).await);
    let mut asking: FuturesUnordered<_> =
        survey.addresses().into_iter().map(&ask_address).collect();
    while !survey.is_complete()
        && let Some((address, reply)) = asking.next().await
    {
        survey.record(address, reply);
    }
    survey
}

/// Says whether that agent has heard it, and agrees.
pub async fn tell(mounted: Arc<Mounted>, ip: IpAddr, notice: Notice) -> bool {
    async { connect(&mounted, ip).await?.tell(notice).await }.await.unwrap_or(false)
}

pub async fn hand_over(mounted: Arc<Mounted>, hand_over: HandOver) -> PromotionOutcome {
    let replica = match prepare(&mounted, &hand_over).await {
        Ok(replica) => replica,
        Err(error) => {
            tracing::warn!(replica = %hand_over.replica, "cannot hand over: {error:#}");
            return PromotionOutcome::NotAsked;
        }
    };
    let is_done = async {
        while !hand_over.is_done(&replica.observe().await?) {
            sleep(peers::POLL).await;
        }
        anyhow::Ok(())
    };
    match timeout(hand_over.time_limit, is_done).await {
        Ok(Ok(())) => PromotionOutcome::Won,
        Ok(Err(_)) | Err(_) => PromotionOutcome::NotWon,
    }
}

async fn prepare(mounted: &Arc<Mounted>, hand_over: &HandOver) -> Result<Node> {
    let notice =
        tell(mounted.clone(), hand_over.replica, Notice::Primary { known: hand_over.known });
    let (agrees, replica) = tokio::join!(notice, peers::connect(mounted, hand_over.replica));
    ensure!(agrees, "its agent does not agree");
    let replica = replica?;
    ensure!(hand_over.is_fit(&replica.observe().await?), "it is no longer a replica in sync");
    if hand_over.position.is_none() {
        replica.change_role(&RoleChange::Promote).await?;
    }
    Ok(replica)
}

async fn ask(mounted: &Mounted, address: Address) -> SiblingReply {
    let ip = match address {
        Address::Name(member) => peers::resolve(mounted, member).await,
        Address::Ip(ip) => Some(ip),
    };
    let Some(ip) = ip else {
        return SiblingReply { ip: None, server: PeerReply::Silence, agent: None };
    };
    let status = async { connect(mounted, ip).await?.status().await };
    let (server, status) = tokio::join!(peers::ask(mounted, ip), status);
    SiblingReply { ip: Some(ip), server, agent: status.ok().map(Box::new) }
}

async fn connect(
    mounted: &Mounted,
    ip: IpAddr,
) -> Result<AgentClient, valkey_operator_client::Error> {
    AgentClient::connect(SocketAddr::new(ip, port::AGENT), &mounted.access, PEER_TIMEOUT).await
}
