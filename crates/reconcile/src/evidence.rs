//! What a snapshot proves about members: who leads, who holds a copy, and who is dead.
//!
//! Stages, gate and status all ask here. Unknown is never taken for absent.

use std::cmp::Reverse;
use std::time::Duration;

use valkey_operator_api::{MemberStatus, Request, ShardStatus};
use valkey_operator_contract::Phase;
use valkey_topology::{NodeEntry, NodeView, Role};

use crate::Snapshot;
use crate::memory::Sign;
use crate::snapshot::{Container, Member, Pod, Server, Shard};

/// A node that is still Ready this long after a pod was deleted has stopped that pod: Kubernetes
/// marks a node that it has not heard from within 50 s.
pub const KUBELET_CONTACT: Duration = Duration::from_secs(60);
/// How many primaries are asked whether they know of a newer claim.
const WITNESSES: usize = 8;

impl Snapshot {
    /// Whether the cluster may ever have taken a write.
    pub fn is_formed(&self) -> bool {
        self.previous.shards.iter().any(|shard| shard.primary.is_some())
            || self.members().any(Member::is_ready)
            || self.shards.iter().any(|shard| shard.lead().is_some())
            || self.views().any(|view| view.nodes.owners().next().is_some())
    }

    /// The member that claims the shard's slots, unless any node knows of a newer claim. In a vacant
    /// shard, the one that is to get them.
    pub fn primary<'a>(&self, shard: &'a Shard) -> Option<(&'a Member, &'a NodeView)> {
        if self.is_standalone() {
            return shard.leader();
        }
        let owners = shard.live().filter(|(_, view)| view.owns_slots());
        let Some((member, view)) = owners.max_by_key(|(_, view)| view.myself().epoch) else {
            return self.steward(shard);
        };
        let (me, slots) = (view.myself(), self.slots_of(shard));
        let outranks = |other: &NodeEntry| {
            other.epoch > me.epoch
                && other.id != me.id
                && other.slots.overlaps(slots)
                && !self.is_elsewhere(other, shard)
        };
        // Its own shard and the voters are the first to know, which keeps this linear in the cluster's size.
        let mut witnesses = shard
            .live()
            .map(|(_, view)| view)
            .chain(self.views().filter(|view| view.owns_slots()).take(WITNESSES));
        (!witnesses.any(|witness| witness.nodes.owners().any(outranks))).then_some((member, view))
    }

    fn steward<'a>(&self, shard: &'a Shard) -> Option<(&'a Member, &'a NodeView)> {
        // A replica with keys has lost a primary that was importing its first slot.
        if !self.is_vacant(shard) || shard.followers_of_the_absent().any(|view| view.info.keys > 0)
        {
            return None;
        }
        let crowding = |member: &Member| {
            let owners =
                || self.members().filter(|other| other.view().is_some_and(NodeView::owns_slots));
            let in_zone =
                owners().filter(|other| self.zone_of(other) == self.zone_of(member)).count();
            (in_zone, owners().filter(|other| other.node_name() == member.node_name()).count())
        };
        let candidates = shard.live().filter(|(_, view)| view.myself().role == Role::Primary);
        candidates.max_by_key(|(member, view)| {
            let is_followed = shard.live().any(|(_, other)| other.follows() == Some(view.id()));
            (
                view.info.keys > 0,
                is_followed,
                member.is_admitted(),
                Reverse((crowding(member), member.id)),
            )
        })
    }

    /// The newest claim to the shard's slots that any node knows of.
    pub(crate) fn claimant(&self, shard: &Shard) -> Option<&NodeEntry> {
        let slots = self.slots_of(shard);
        let claims = self.views().flat_map(|view| view.nodes.owners());
        claims
            .filter(|entry| entry.slots.overlaps(slots) && !self.is_elsewhere(entry, shard))
            .max_by_key(|entry| entry.epoch)
    }

    /// Gossip about a slot that has moved can still name its old shard's primary.
    fn is_elsewhere(&self, entry: &NodeEntry, shard: &Shard) -> bool {
        self.member_with(entry.id).is_some_and(|(member, _)| member.id.shard != shard.index)
    }

    /// Whether the member is the primary, or is following it with a full copy.
    pub fn is_in_sync(&self, shard: &Shard, member: &Member) -> bool {
        self.in_sync(shard).any(|other| other.id == member.id)
    }

    /// Whether the member is in sync and staying.
    pub(crate) fn is_well(&self, shard: &Shard, member: &Member) -> bool {
        self.is_in_sync(shard, member) && !member.is_terminating()
    }

    pub fn in_sync<'a>(&self, shard: &'a Shard) -> impl Iterator<Item = &'a Member> + use<'a> {
        let primary =
            self.primary(shard).map(|(_, view)| view).filter(|view| view.info.loading.is_none());
        let holds_copy = move |view: &NodeView| {
            primary.is_some_and(|primary| {
                view.id() == primary.id()
                    || (view.follows() == Some(primary.id()) && view.info.is_linked_replica())
            })
        };
        shard.live().filter(move |(_, view)| holds_copy(view)).map(|(member, _)| member)
    }

    /// How many bytes a replica is behind its primary. They are asked at slightly different moments.
    pub fn lag(&self, shard: &Shard, member: &Member) -> Option<u64> {
        let (_, primary) = self.primary(shard)?;
        let replica = member
            .view()
            .filter(|view| view.follows() == Some(primary.id()) && view.info.is_synced_replica())?;
        Some(primary.info.position.offset.saturating_sub(replica.info.position.offset))
    }

    /// Whether every member that the spec asks for is in sync and staying.
    pub fn is_whole(&self, shard: &Shard) -> bool {
        let wanted = self.blueprint.members_per_shard();
        self.in_sync(shard)
            .filter(|member| member.id.ordinal < wanted && !member.is_terminating())
            .count()
            == usize::from(wanted)
    }

    /// Other members that are up, and that this one does not hear on the bus.
    pub(crate) fn unheard_by<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Member> {
        let awake = |member: &'a Member| {
            member.view().filter(|view| view.info.loading.is_none() && !member.is_terminating())
        };
        let ours = awake(member).filter(|_| self.is_formed());
        ours.into_iter().flat_map(move |ours| {
            self.members()
                .filter(move |other| awake(other).is_some_and(|theirs| !ours.hears(theirs)))
        })
    }

    /// Whether the member answers, or is proven to run no server. A blocked path proves nothing.
    pub(crate) fn is_accounted_for(&self, member: &Member) -> bool {
        let has_no_server = match (&member.pod, &member.agent) {
            (None, _) => true,
            (Some(_), Some(agent)) => agent.phase == Phase::Held,
            (Some(pod), None) => match &pod.node {
                None => true,
                Some(node) => self.is_off(node) || member.stays_down(pod),
            },
        };
        (member.view().is_some() || has_no_server)
            && self.former_pod(member).is_none_or(|past| self.is_over(member, past))
    }

    /// How many members are not [accounted for](Self::is_accounted_for).
    pub(crate) fn unseen(&self, shard: &Shard) -> usize {
        shard.members.iter().filter(|member| !self.is_accounted_for(member)).count()
    }

    /// Whether the member may hold data that we cannot see.
    pub(crate) fn may_hide_data(&self, member: &Member) -> bool {
        // A held agent has found that its own files are not worth starting from.
        let unread_volume = member.has_volume() && member.view().is_none() && !member.is_held();
        unread_volume
            || member.view().is_some_and(|view| view.info.loading.is_some())
            || !self.is_accounted_for(member)
    }

    pub(crate) fn may_have_hidden_data(&self, shard: &Shard) -> bool {
        shard.members.iter().any(|member| self.may_hide_data(member))
    }

    /// Whether a person has given up the members of this shard that do not answer.
    pub(crate) fn accepts_loss(&self, shard: &Shard) -> bool {
        self.requests.get(&Request::AcceptLoss).and_then(|value| value.trim().parse().ok())
            == Some(shard.index)
    }

    pub(crate) fn past_of(&self, shard: &Shard) -> Option<&ShardStatus> {
        self.previous.shards.iter().find(|past| past.index == shard.index)
    }

    pub(crate) fn record_of(&self, member: &Member) -> Option<&MemberStatus> {
        self.past_of(self.shard(member.id.shard)?)?
            .members
            .iter()
            .find(|past| past.name == member.name)
    }

    /// Whether the member's recorded node ID is from the pod that it has now.
    pub(crate) fn ran_in_this_pod(&self, member: &Member) -> bool {
        let recorded = self.record_of(member).and_then(|past| past.last_pod_uid.as_ref());
        member.pod.as_ref().is_some_and(|pod| recorded == Some(&pod.uid))
    }

    /// The record of a pod that ran this member's node ID, is gone from the API, and was not seen to
    /// end. Deleted by force from a node that is cut off, it may still be serving.
    pub(crate) fn former_pod(&self, member: &Member) -> Option<&MemberStatus> {
        let past = self.record_of(member)?;
        let uid = past.last_pod_uid.as_ref()?;
        let is_back =
            member.view().is_some_and(|view| past.node_id.as_deref() == Some(view.id().as_str()));
        (!self.ran_in_this_pod(member) && !is_back && !self.memory.has_ended(uid)).then_some(past)
    }

    fn is_over(&self, member: &Member, past: &MemberStatus) -> bool {
        let Some(node) = &past.last_node else { return false };
        let kubelet_started_successor = member.node_name() == Some(node) && member.is_running();
        let stayed_ready = self.nodes.get(node).is_some_and(|node| node.ready)
            && self.has_lasted(Sign::Vanished(member.id), KUBELET_CONTACT);
        self.is_off(node) || kubelet_started_successor || stayed_ready
    }

    fn is_off(&self, node: &str) -> bool {
        self.nodes.get(node).is_none_or(|node| node.out_of_service)
    }

    /// Whether the member's pod sits on a node that Kubernetes has lost touch with.
    pub(crate) fn is_on_lost_node(&self, member: &Member) -> bool {
        member.view().is_none()
            && member.node_name().is_some()
            && self.node_of(member).is_none_or(|node| !node.ready)
    }

    /// The longest that any pod runs with. The spec's may be held, and so not in force.
    pub fn node_timeout(&self) -> Duration {
        self.members()
            .filter_map(|member| Some(member.pod.as_ref()?.node_timeout))
            .max()
            .unwrap_or_default()
    }

    /// A lone shard with replicas, whose primary writes only with a replica or a grant.
    pub(crate) fn is_fenced(&self) -> bool {
        let spec = &self.blueprint.spec;
        self.is_lone() && spec.replicas > 0 && spec.fence != Some(false)
    }

    /// Whatever the spec says, a fence stays until the last replica has left. A grant hides it from the server.
    pub(crate) fn has_fence(&self, shard: &Shard, primary: &Member) -> bool {
        let is_granted = primary.agent.as_ref().is_some_and(|agent| agent.grant_left_ms > 0);
        let has_others = shard.members.iter().any(|one| one.id.ordinal > 0 && one.pod.is_some());
        self.is_fenced()
            || (is_granted && has_others)
            || primary.view().is_some_and(|view| view.info.good_replicas.is_some())
    }
}

impl Member {
    /// A kubelet that is cut off starts containers without saying so. Its word that this one is down
    /// counts if we can see that, or if what it might start could not be a primary.
    fn stays_down(&self, pod: &Pod) -> bool {
        let is_blank = pod.container == Container::NotStarted && !self.has_volume();
        let is_seen = matches!(self.server, Server::Refused);
        pod.container != Container::Running
            && (is_blank || is_seen || pod.terminating || pod.trouble.is_some())
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.admitted)
    }

    pub fn is_held(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.phase == Phase::Held)
    }
}
