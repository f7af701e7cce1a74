//! Pods that were not seen to end, and that no member's record names any more.
//!
//! Deleted by force from a node that is cut off, one may still be the replica that keeps a fence open.

use valkey_operator_api::{MemberStatus, VanishedPod};
use valkey_operator_contract::timing::KUBELET_CONTACT;

use super::Facts;
use crate::snapshot::{Member, Shard};

impl Facts {
    /// Those that status lists, and that are not proven dead by now.
    pub(crate) fn vanished_pods<'a>(
        &'a self,
        shard: &'a Shard,
    ) -> impl Iterator<Item = &'a VanishedPod> {
        let listed = self.previous_status(shard).into_iter().flat_map(|past| &past.vanished_pods);
        listed.filter(|pod| {
            let is_successor = |member: &Member| {
                member.name == pod.name
                    && member.node_name() == Some(&pod.node)
                    && member.is_running()
            };
            let stayed_ready = self.nodes.get(&pod.node).is_some_and(|node| node.ready)
                && self.unix_seconds - pod.time.0.as_second()
                    > KUBELET_CONTACT.as_secs().cast_signed();
            !(self.is_off(&pod.node) || stayed_ready || shard.members.iter().any(is_successor))
        })
    }

    /// Whether the pod that this record names has to be listed, once the record is replaced or dropped.
    pub(crate) fn may_outlive_record(&self, shard: &Shard, past: &MemberStatus) -> bool {
        match shard.members.iter().find(|member| member.name == past.name) {
            Some(member) => self.former_pod(member).is_some_and(|past| !self.is_over(member, past)),
            None => past.last_pod_uid.as_ref().is_some_and(|uid| !self.history.ended.contains(uid)),
        }
    }

    /// How many of the shard's servers may be running out of our reach.
    pub(crate) fn unreachable_servers(&self, shard: &Shard) -> usize {
        self.unreachable(shard) + self.vanished_pods(shard).count()
    }
}
