//! When a member's server was last killed, by the word of its agent, of the kubelet or of the last status.

use valkey_operator_api::{KillCause, KillStatus};
use valkey_operator_contract as contract;

use super::Facts;
use crate::snapshot::Member;
use crate::text::time;

impl Facts {
    pub(crate) fn last_kill(&self, member: &Member) -> Option<KillStatus> {
        let of_agent = member.agent.as_ref().and_then(|agent| agent.last_kill).map(|kill| {
            let cause = match kill.cause {
                contract::KillCause::OutOfMemory => KillCause::OutOfMemory,
                contract::KillCause::Script => KillCause::Script,
                contract::KillCause::Stall | contract::KillCause::Unknown => KillCause::Stall,
            };
            KillStatus { time: time(kill.unix_seconds), cause }
        });
        let of_kubelet = member
            .pod
            .as_ref()
            .and_then(|pod| pod.oom_killed)
            .map(|seconds| KillStatus { time: time(seconds), cause: KillCause::OutOfMemory });
        let recorded = self.previous_member_status(member).and_then(|past| past.last_kill.clone());
        [of_agent, of_kubelet, recorded].into_iter().flatten().max_by_key(|kill| kill.time.0)
    }
}
