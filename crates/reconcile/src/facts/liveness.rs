//! Which members answer, which are proven to be down, and which may be running out of our reach.

use std::time::Duration;

use valkey_operator_api::{MemberRole, MemberStatus, condition};
use valkey_operator_contract::Phase;
use valkey_operator_contract::timing::{KUBELET_CONTACT, WATCH_LAG};
use valkey_topology::{NodeEntry, NodeView};

use super::Facts;
use crate::snapshot::{Container, Member, Pod, Server, Shard, Snapshot, Timer};

/// For this long, a pod that is Ready and merely late is no news.
const LATE_ANSWERS: Duration = Duration::from_secs(30);

/// The operator knows of its own deletions before the watch does, and so does a pod's agent of anyone's.
pub(super) fn note_terminating_pods(snapshot: &mut Snapshot) {
    let deleted = &mut snapshot.history.deleted;
    deleted.retain(|_, when| snapshot.now.saturating_sub(*when) < WATCH_LAG);
    for member in snapshot.shards.iter_mut().flat_map(|shard| &mut shard.members) {
        let is_stopping = member
            .agent
            .as_ref()
            .is_some_and(|agent| matches!(agent.phase, Phase::Stopping | Phase::Stopped));
        if let Some(pod) = &mut member.pod {
            pod.terminating |= is_stopping || deleted.contains_key(&pod.uid);
        }
    }
}

impl Shard {
    /// A primary whose server does not answer us, and lives by the word of its agent or of a replica's.
    ///
    /// It would acknowledge writes when it wakes. Its agent kills it if it does not.
    pub(crate) fn stalled_primary(&self) -> Option<&Member> {
        let silent = || self.members.iter().filter(|member| member.view().is_none());
        let is_supervised = |member: &&Member| {
            member.has_current_agent()
                && member.agent.as_ref().is_some_and(|agent| {
                    agent.tenure.is_some()
                        && matches!(agent.phase, Phase::Running | Phase::Stopping)
                })
        };
        let is_heard = self
            .members
            .iter()
            .filter_map(|member| member.agent.as_ref())
            .any(|agent| agent.hears_stalled_primary);
        // One that stalled just as it was promoted has no tenure yet.
        let may_be_stalled = |member: &&Member| {
            member.agent.as_ref().map_or(member.is_running(), |agent| agent.stall.is_some())
        };
        silent().find(is_supervised).or_else(|| silent().find(may_be_stalled).filter(|_| is_heard))
    }
}

impl Facts {
    /// Whether the member answers, or is proven to run no server. A blocked path proves nothing.
    pub(crate) fn is_reachable_or_down(&self, member: &Member) -> bool {
        let has_no_server = match (&member.pod, &member.agent) {
            (None, _) => true,
            (Some(_), Some(agent)) => matches!(agent.phase, Phase::StartBlocked | Phase::Stopped),
            (Some(pod), None) => match &pod.node {
                None => true,
                Some(node) => self.is_off(node) || pod.is_finished || stays_down(member, pod),
            },
        };
        (member.view().is_some() || has_no_server) && self.has_no_former_pod_running(member)
    }

    /// Those that are not [reachable or down](Self::is_reachable_or_down).
    pub(crate) fn unreachable_members<'a>(
        &self,
        shard: &'a Shard,
    ) -> impl Iterator<Item = &'a Member> {
        shard.members.iter().filter(|member| !self.is_reachable_or_down(member))
    }

    pub(crate) fn unreachable(&self, shard: &Shard) -> usize {
        self.unreachable_members(shard).count()
    }

    /// Whether the member's recorded node ID is from the pod that it has now.
    pub(crate) fn ran_in_this_pod(&self, member: &Member) -> bool {
        let recorded =
            self.previous_member_status(member).and_then(|past| past.last_pod_uid.as_ref());
        member.pod.as_ref().is_some_and(|pod| recorded == Some(&pod.uid))
    }

    /// The record of a pod that ran this member's node ID, is gone from the API, and was not seen to
    /// end. Deleted by force from a node that is cut off, it may still be serving.
    pub(crate) fn former_pod(&self, member: &Member) -> Option<&MemberStatus> {
        let past = self.previous_member_status(member)?;
        let uid = past.last_pod_uid.as_ref()?;
        let is_back =
            member.view().is_some_and(|view| past.node_id.as_deref() == Some(view.id().as_str()));
        (!self.ran_in_this_pod(member) && !is_back && !self.history.ended.contains(uid))
            .then_some(past)
    }

    /// In Replication mode, agents can make a member a replica and then primary where we cannot see it.
    pub(crate) fn may_join_unseen(&self, member: &Member) -> bool {
        self.is_replication_mode()
            && member.is_running()
            && member.view().is_none()
            && self.has_no_former_pod_running(member)
    }

    fn has_no_former_pod_running(&self, member: &Member) -> bool {
        self.former_pod(member).is_none_or(|past| self.is_over(member, past))
    }

    pub(super) fn is_over(&self, member: &Member, past: &MemberStatus) -> bool {
        let Some(node) = &past.last_node else { return false };
        let kubelet_started_successor = member.node_name() == Some(node) && member.is_running();
        let stayed_ready = self.nodes.get(node).is_some_and(|node| node.ready)
            && self.has_lasted(Timer::PodVanished(member.id), KUBELET_CONTACT);
        self.is_off(node) || kubelet_started_successor || stayed_ready
    }

    pub(crate) fn is_off(&self, node: &str) -> bool {
        self.nodes.get(node).is_none_or(|node| node.out_of_service)
    }

    /// Whether the member's pod sits on a node that Kubernetes has lost touch with.
    pub(crate) fn is_on_lost_node(&self, member: &Member) -> bool {
        member.view().is_none()
            && member.node_name().is_some()
            && self.node_of(member).is_none_or(|node| !node.ready)
    }

    /// The longest that any pod may run with. The spec's is in force a moment before the pod says so.
    pub fn node_timeout(&self) -> Duration {
        self.node_timeouts().max().unwrap_or_default()
    }

    pub fn shortest_node_timeout(&self) -> Duration {
        self.node_timeouts().min().unwrap_or_default()
    }

    fn node_timeouts(&self) -> impl Iterator<Item = Duration> {
        let wanted = self.desired.as_ref().ok().and_then(|it| it.settings.node_timeout());
        self.members().filter_map(|member| Some(member.pod.as_ref()?.node_timeout)).chain(wanted)
    }

    /// By the last status, which may be an earlier leader's.
    pub(crate) fn was_ready(&self) -> bool {
        let mut conditions = self.previous.conditions.iter();
        conditions.any(|it| it.type_ == condition::READY && it.status == "True")
    }

    /// Whether the last status still stands, because all that speaks against it is that some answers are late.
    pub(crate) fn is_presumed_unchanged(&self) -> bool {
        let looks_sound = |member: &Member| {
            let was_primary = self
                .previous_member_status(member)
                .is_some_and(|past| past.role == Some(MemberRole::Primary));
            let has_trouble = |view: &NodeView| {
                view.info.upstream.map_or(!was_primary, |link| was_primary || !link.linked)
                    || view.nodes.peers().any(NodeEntry::is_failing)
            };
            (member.is_slow || (member.view().is_some() && member.agent.is_some()))
                && !self.has_lasted(Timer::Unanswered(member.id), LATE_ANSWERS)
                && member.is_ready()
                && !member.is_terminating()
                && self.ran_in_this_pod(member)
                && !member.view().is_some_and(has_trouble)
                && member.agent.as_ref().is_none_or(|agent| {
                    agent.phase == Phase::Running
                        && !(agent.hung
                            || agent.hears_stalled_primary
                            || member.is_silence_explained())
                })
        };
        self.was_ready()
            && self.previous.observed_generation == Some(self.generation)
            && self.members().any(|member| member.is_slow)
            && self.shards.iter().flat_map(Shard::kept).all(looks_sound)
    }
}

/// A kubelet that is cut off starts containers without saying so. Its word that this one is down
/// counts if we can see that, or if what it might start could not be a primary.
fn stays_down(member: &Member, pod: &Pod) -> bool {
    // Nor need it have heard of a deletion.
    let is_blank =
        (pod.container == Container::NotStarted || pod.terminating) && !member.has_volume();
    let is_seen = matches!(member.server, Server::Refused);
    pod.container != Container::Running && (is_blank || is_seen || pod.error.is_some())
}
