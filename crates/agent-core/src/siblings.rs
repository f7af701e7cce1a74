//! Asks the servers and agents of the shard's other members, while this one's server runs or has just run.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::{AgentStatus, MemberId, Phase};
use valkey_topology::NodeView;

use crate::config::Config;
use crate::context::Context;
use crate::peers::{PeerReply, sibling};

/// A driver asks every address at once, and records the replies until the survey is complete.
#[derive(Debug)]
pub struct SiblingSurvey {
    cluster: String,
    me: MemberId,
    pub(crate) began: Duration,
    pub(crate) has_unlisted_members: bool,
    replies: BTreeMap<Address, Option<SiblingReply>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    /// That member's DNS name.
    Name(MemberId),
    Ip(IpAddr),
}

#[derive(Clone, Debug)]
pub struct SiblingReply {
    /// Absent if the name does not resolve.
    pub ip: Option<IpAddr>,
    pub server: PeerReply,
    /// Agents of the first release answer only the operator.
    pub agent: Option<Box<AgentStatus>>,
}

/// Another member of the shard, of which the server or the agent has answered.
#[derive(Clone, Copy)]
pub(crate) struct Sibling<'a> {
    pub member: MemberId,
    pub ip: IpAddr,
    pub view: Option<&'a NodeView>,
    pub agent: Option<&'a AgentStatus>,
}

impl SiblingSurvey {
    pub(crate) fn new(context: &Context, ips: impl IntoIterator<Item = IpAddr>) -> Self {
        let config = &context.config;
        let names = config.node.siblings(config.me).map(Address::Name);
        Self {
            cluster: config.node.cluster.clone(),
            me: config.me,
            began: context.now.elapsed,
            has_unlisted_members: false,
            replies: names
                .chain(ips.into_iter().map(Address::Ip))
                .map(|address| (address, None))
                .collect(),
        }
    }

    /// Also asks in the places that a spare may hold.
    pub(crate) fn with_unlisted_members(mut self, context: &Context) -> Self {
        let unlisted = context.config.node.possible_siblings(context.config.me);
        self.replies.extend(unlisted.map(|member| (Address::Name(member), None)));
        Self { has_unlisted_members: true, ..self }
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.replies.keys().copied().collect()
    }

    pub fn record(&mut self, address: Address, reply: SiblingReply) {
        self.replies.insert(address, Some(reply));
    }

    /// A slow DNS server must not delay a survey that has found everyone by address.
    pub fn is_complete(&self) -> bool {
        self.replies.iter().all(|(address, reply)| {
            reply.is_some() || matches!(address, Address::Name(member) if self.siblings().any(|found| found.member == *member))
        })
    }

    /// One that was reached in two ways comes twice.
    pub(crate) fn siblings(&self) -> impl Iterator<Item = Sibling<'_>> {
        self.replies.values().flatten().filter_map(|reply| {
            let server = sibling(&self.cluster, self.me, &reply.server);
            let agent = reply.agent.as_deref();
            let member = server.map(|(member, _)| member).or_else(|| agent?.member)?;
            let view = server.map(|(_, view)| view.as_ref());
            (member.shard == self.me.shard && member != self.me).then_some(Sibling {
                member,
                ip: reply.ip?,
                view,
                agent,
            })
        })
    }

    pub(crate) fn has_every_server(&self, config: &Config) -> bool {
        config.node.siblings(self.me).all(|member| {
            self.siblings().any(|sibling| sibling.member == member && sibling.view.is_some())
        })
    }

    pub(crate) fn ips(&self) -> Vec<IpAddr> {
        Vec::from_iter(self.siblings().map(|sibling| sibling.ip).collect::<BTreeSet<_>>())
    }

    pub(crate) fn is_refused_at(&self, ip: IpAddr) -> bool {
        let reply = self.replies.get(&Address::Ip(ip)).and_then(Option::as_ref);
        reply.is_some_and(|reply| matches!(reply.server, PeerReply::Refused))
    }
}

impl Sibling<'_> {
    /// Whether its server takes `primary` for its own, and for alive. Nobody replaces that one for a while then.
    pub fn follows(&self, primary: &NodeView) -> bool {
        match self.view {
            Some(view) => {
                view.primary().is_some_and(|entry| entry.id == primary.id() && !entry.is_failing())
            }
            None => self.agent.and_then(|agent| agent.stall?.follows) == Some(primary.ip),
        }
    }

    /// Such a member replaces only a primary that is proven dead. A server that starts anew has no copy either.
    pub fn has_no_copy(&self) -> bool {
        match self.view {
            Some(view) => {
                !view.owns_slots()
                    && view.info.loading.is_none()
                    && view.info.upstream.is_none_or(|link| !link.has_synced && !link.syncing)
            }
            None => self.agent.is_some_and(|agent| {
                matches!(agent.phase, Phase::Deciding | Phase::StartBlocked | Phase::Stopped)
            }),
        }
    }

    /// The operator detaches a replica before it promotes it.
    pub fn is_primary_or_candidate(&self) -> bool {
        self.view.is_some_and(|view| {
            view.owns_slots() || (view.is_detached() && view.info.is_synced_replica())
        })
    }

    /// Whether its agent would take part in a hand-over, and is staying.
    pub fn can_take_over(&self) -> bool {
        self.agent.is_some_and(|agent| agent.phase == Phase::Running)
    }
}
