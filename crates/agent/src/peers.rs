//! Talks to the servers of the other members of this shard.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::{sleep, timeout};
use valkey_operator_agent_core::{PeerReply, Promotion, PromotionOutcome, Survey, Target};
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::timing::PEER_TIMEOUT;
use valkey_operator_contract::{MemberId, port};
use valkey_topology::Operation;

use crate::mounted::Mounted;

pub const POLL: Duration = Duration::from_millis(5);

pub async fn survey(mounted: Arc<Mounted>, mut survey: Survey) -> Survey {
    let ask_target = async |target| match target {
        Target::Listed(member) | Target::Unlisted(member) => {
            (target, ask_by_name(&mounted, member).await)
        }
        Target::Known(_, ip) => (target, ask(&mounted, ip).await),
    };
    let mut asking: FuturesUnordered<_> = survey.targets().into_iter().map(&ask_target).collect();
    let time_limit = survey.time_limit().unwrap_or(Duration::MAX);
    let collect = async {
        while !survey.is_complete()
            && let Some((target, reply)) = asking.next().await
        {
            survey.record(target, reply);
        }
    };
    let _the_rest_are_silent = timeout(time_limit, collect).await;
    survey
}

pub async fn promote(mounted: Arc<Mounted>, promotion: Promotion) -> PromotionOutcome {
    let replica = match request(&mounted, promotion).await {
        Ok(replica) => replica,
        Err(error) => {
            tracing::warn!(replica = %promotion.replica, "cannot promote: {error}");
            return PromotionOutcome::NotAsked;
        }
    };
    let has_won = async {
        while !replica.observe().await?.owns_slots() {
            sleep(POLL).await;
        }
        Ok::<_, Error>(())
    };
    match timeout(promotion.time_limit, has_won).await {
        Ok(Ok(())) => PromotionOutcome::Won,
        Ok(Err(_)) | Err(_) => PromotionOutcome::NotWon,
    }
}

async fn request(mounted: &Mounted, promotion: Promotion) -> Result<Node, Error> {
    let node = connect(mounted, promotion.replica).await?;
    if !promotion.is_fit(&node.observe().await?) {
        return Err(Error::Server("it is no longer a replica in sync".to_owned()));
    }
    node.run(&Operation::Failover(promotion.how)).await?;
    Ok(node)
}

async fn ask_by_name(mounted: &Mounted, member: MemberId) -> PeerReply {
    match resolve(mounted, member).await {
        Some(ip) => ask(mounted, ip).await,
        None => PeerReply::Silence,
    }
}

pub async fn resolve(mounted: &Mounted, member: MemberId) -> Option<IpAddr> {
    let name =
        format!("{}.{}.", member.pod_name(&mounted.config.cluster), mounted.config.peer_domain);
    let addresses = timeout(PEER_TIMEOUT, tokio::net::lookup_host((name, port::TLS))).await;
    Some(addresses.ok()?.ok()?.next()?.ip())
}

pub async fn ask(mounted: &Mounted, ip: IpAddr) -> PeerReply {
    match async { connect(mounted, ip).await?.observe().await }.await {
        Ok(view) => PeerReply::View(Arc::new(view)),
        Err(Error::Refused) => PeerReply::Refused,
        Err(_) => PeerReply::Silence,
    }
}

pub async fn connect(mounted: &Mounted, ip: IpAddr) -> Result<Node, Error> {
    Node::connect(SocketAddr::new(ip, port::TLS), &mounted.access, PEER_TIMEOUT).await
}
