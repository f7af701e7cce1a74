//! Asks the other members of this shard what they hold.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::timeout;
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{MemberId, PodIdentity, port};
use valkey_topology::guard::Peer;
use valkey_topology::{ClusterNodes, Endpoint, Failover, NodeId, NodeView, Operation};

use crate::mounted::Mounted;
use crate::source;

const TIMEOUT: Duration = Duration::from_millis(500);

/// Where an address came from. Either kind can be out of date, so whoever answers is identified.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hint {
    Dns(MemberId),
    Known(NodeId),
}

enum Answer {
    Sibling(MemberId, Box<NodeView>),
    Stranger,
    Refused,
    Silence,
}

/// Also asks members that neither the config nor `known` lists. It is slower, so it is for a node that is held.
pub async fn search(mounted: &Mounted, known: Option<&ClusterNodes>) -> Vec<Peer> {
    let unlisted = join_all(
        mounted.config.possible_siblings(mounted.me).map(|member| ask_by_name(mounted, member)),
    );
    let (mut peers, unlisted) = tokio::join!(survey(mounted, known), unlisted);
    for answer in unlisted {
        if let Answer::Sibling(_, view) = answer
            && peers.iter().filter_map(Peer::view).all(|seen| seen.id() != view.id())
        {
            peers.push(Peer::Answered(view));
        }
    }
    peers
}

/// `known` is this node's last view of the cluster.
pub async fn survey(mounted: &Mounted, known: Option<&ClusterNodes>) -> Vec<Peer> {
    let mut answers = BTreeMap::new();
    let mut asking = FuturesUnordered::<BoxFuture<'_, _>>::new();
    for member in mounted.config.siblings(mounted.me) {
        answers.insert(Hint::Dns(member), Answer::Silence);
        asking
            .push(Box::pin(async move { (Hint::Dns(member), ask_by_name(mounted, member).await) }));
    }
    for (id, ip) in known
        .into_iter()
        .flat_map(ClusterNodes::shard_mates)
        .filter_map(|mate| Some((mate.id, mate.address.ip?)))
    {
        answers.insert(Hint::Known(id), Answer::Silence);
        asking.push(Box::pin(async move { (Hint::Known(id), ask(mounted, ip).await) }));
    }
    // A stale hint or a dead DNS server must not delay a survey that is already complete.
    while conclude(&answers).iter().any(|peer| peer.view().is_none()) {
        let Some((hint, answer)) = asking.next().await else { break };
        answers.insert(hint, answer);
    }
    conclude(&answers)
}

/// With cluster mode off there is no bus, so a replica has to ask whether its primary is up.
pub async fn is_primary_up(mounted: &Mounted, replica: &NodeView) -> bool {
    let source =
        replica.info.source.as_ref().filter(|_| source::followed(mounted, replica).is_none());
    let Some(ip) = source.and_then(Endpoint::ip) else { return false };
    matches!(ask(mounted, ip).await, Answer::Sibling(_, view) if view.owns_slots())
}

/// Asks a replica to replace this node, if it still follows it.
pub async fn promote(
    mounted: &Mounted,
    replica: IpAddr,
    me: NodeId,
    how: Failover,
) -> Result<Node, Error> {
    let node = connect(mounted, replica).await?;
    let view = node.observe().await?;
    if view.follows() != Some(me) || !view.info.is_synced_replica() {
        return Err(Error::Server("it is no longer a replica in sync".to_owned()));
    }
    node.run(&Operation::Failover(how)).await?;
    Ok(node)
}

/// Whether a replica that was asked to take over has done so in time.
pub async fn has_won(replica: &Node, time_limit: Duration) -> bool {
    let outcome = async {
        while !replica.observe().await?.owns_slots() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok::<_, Error>(())
    };
    timeout(time_limit, outcome).await == Ok(Ok(()))
}

fn conclude(answers: &BTreeMap<Hint, Answer>) -> Vec<Peer> {
    let found: BTreeMap<_, _> = answers
        .values()
        .filter_map(|answer| {
            if let Answer::Sibling(member, view) = answer { Some((member, view)) } else { None }
        })
        .collect();
    let missing = answers.iter().filter_map(|(hint, answer)| match (hint, answer) {
        (Hint::Dns(member), _) if found.contains_key(member) => None,
        (Hint::Dns(_), Answer::Refused) => Some(Peer::Refused),
        (Hint::Dns(_), _) => Some(Peer::Unknown),
        // It may be a spare that the config does not list.
        (Hint::Known(id), Answer::Silence) if found.values().all(|view| view.id() != *id) => {
            Some(Peer::Unknown)
        }
        (Hint::Known(_), _) => None,
    });
    found.values().map(|view| Peer::Answered((*view).clone())).chain(missing).collect()
}

async fn ask_by_name(mounted: &Mounted, member: MemberId) -> Answer {
    let name =
        format!("{}.{}.", member.pod_name(&mounted.config.cluster), mounted.config.peer_domain);
    let addresses = timeout(TIMEOUT, tokio::net::lookup_host((name, port::TLS))).await;
    match addresses.ok().and_then(Result::ok).and_then(|mut addresses| addresses.next()) {
        Some(address) => ask(mounted, address.ip()).await,
        None => Answer::Silence,
    }
}

async fn ask(mounted: &Mounted, ip: IpAddr) -> Answer {
    match async { connect(mounted, ip).await?.observe().await }.await {
        Ok(view) => PodIdentity::from_config_file(&view.info.config_file)
            .and_then(|pod| MemberId::from_pod_name(&mounted.config.cluster, &pod.name))
            .filter(|member| member.shard == mounted.me.shard && *member != mounted.me)
            .map_or(Answer::Stranger, |member| Answer::Sibling(member, Box::new(view))),
        Err(Error::Refused) => Answer::Refused,
        Err(_) => Answer::Silence,
    }
}

async fn connect(mounted: &Mounted, ip: IpAddr) -> Result<Node, Error> {
    Node::connect(SocketAddr::new(ip, port::TLS), &mounted.access, TIMEOUT).await
}
