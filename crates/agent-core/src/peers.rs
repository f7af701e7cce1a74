//! Whom to ask about the other members of this shard, and what their answers mean.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::{MemberId, PodIdentity};
use valkey_topology::{ClusterNodes, NodeId, NodeView};

use crate::config::Config;

/// A driver asks every target at once, and records the replies until the survey is complete or out of time.
#[derive(Debug)]
pub struct Survey {
    cluster: String,
    me: MemberId,
    replies: BTreeMap<Target, PeerReply>,
    time_limit: Option<Duration>,
}

/// Any of these can lead elsewhere by now, so whoever answers is identified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A member that the config lists, by its DNS name.
    Listed(MemberId),
    /// A place that a spare, or a member that is leaving, may hold. Its silence means nothing.
    Unlisted(MemberId),
    /// From `nodes.conf`.
    Known(NodeId, IpAddr),
}

#[derive(Clone, Debug)]
pub enum PeerReply {
    View(Arc<NodeView>),
    Refused,
    /// It timed out, or has no address.
    Silence,
}

/// Another member of the shard.
#[derive(Clone, Debug)]
pub enum Peer {
    Answered(Arc<NodeView>),
    /// Nothing listens there, so it has no live copy.
    Refused,
    /// It may have anything.
    Unknown,
}

impl Peer {
    pub fn view(&self) -> Option<&NodeView> {
        match self {
            Self::Answered(view) => Some(view),
            Self::Refused | Self::Unknown => None,
        }
    }
}

impl Survey {
    /// `known` is this node's last view of the cluster.
    pub(crate) fn new(config: &Config, known: Option<&ClusterNodes>) -> Self {
        let mates = known.into_iter().flat_map(ClusterNodes::shard_mates);
        let addresses = mates.filter_map(|mate| Some(Target::Known(mate.id, mate.address.ip?)));
        let targets = config.node.siblings(config.me).map(Target::Listed).chain(addresses);
        Self {
            cluster: config.node.cluster.clone(),
            me: config.me,
            replies: targets.map(|target| (target, PeerReply::Silence)).collect(),
            time_limit: None,
        }
    }

    /// This is slower, so it is for a node whose start is blocked.
    pub(crate) fn with_unlisted_members(mut self, config: &Config) -> Self {
        let unlisted = config.node.possible_siblings(config.me).map(Target::Unlisted);
        self.replies.extend(unlisted.map(|target| (target, PeerReply::Silence)));
        self
    }

    pub(crate) fn within(self, time_limit: Duration) -> Self {
        Self { time_limit: Some(time_limit), ..self }
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit
    }

    pub fn targets(&self) -> Vec<Target> {
        self.replies.keys().copied().collect()
    }

    pub fn record(&mut self, target: Target, reply: PeerReply) {
        self.replies.insert(target, reply);
    }

    /// A stale address or a dead DNS server must not delay a survey that has found everyone.
    pub fn is_complete(&self) -> bool {
        !self.replies.keys().any(|target| matches!(target, Target::Unlisted(_)))
            && self.peers().iter().all(|peer| peer.view().is_some())
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        let identified =
            self.replies.values().filter_map(|reply| sibling(&self.cluster, self.me, reply));
        let found: BTreeMap<_, _> = identified.collect();
        let missing = self.replies.iter().filter_map(|entry| match entry {
            (Target::Listed(member), _) if found.contains_key(member) => None,
            (Target::Listed(_), PeerReply::Refused) => Some(Peer::Refused),
            (Target::Listed(_), _) => Some(Peer::Unknown),
            // It may be a spare that the config does not list.
            (Target::Known(id, _), PeerReply::Silence) => {
                found.values().all(|view| view.id() != *id).then_some(Peer::Unknown)
            }
            (Target::Known(..) | Target::Unlisted(_), _) => None,
        });
        found.values().map(|view| Peer::Answered(Arc::clone(view))).chain(missing).collect()
    }
}

/// Who answered, if that is another member of this shard.
pub fn sibling<'a>(
    cluster: &str,
    me: MemberId,
    reply: &'a PeerReply,
) -> Option<(MemberId, &'a Arc<NodeView>)> {
    let PeerReply::View(view) = reply else { return None };
    let pod = PodIdentity::from_config_file(&view.info.config_file)?;
    let member = MemberId::from_pod_name(cluster, &pod.name)?;
    (member.shard == me.shard && member != me).then_some((member, view))
}
