//! Counts the attempts of replicas that are waiting for a full copy.
//!
//! A replica has no such counter, and between attempts that fail it looks idle for only milliseconds, which
//! its agent may never see. Its primary counts every request, though not whose it is.

use std::collections::BTreeMap;

use super::Facts;
use crate::snapshot::{FullSync, Member, Shard};

impl Facts {
    pub(super) fn find_full_syncs(&self) -> BTreeMap<String, FullSync> {
        let under_way = |shard: &Shard, member: &Member| {
            let replica = member.view().filter(|view| !view.info.is_linked_replica())?;
            let (_, primary) = self.primary(shard).filter(|(other, _)| other.id != member.id)?;
            let known = self.history.full_syncs.get(&replica.info.run_id);
            let known = known.filter(|beginning| beginning.primary == primary.info.run_id);
            let new = replica.info.upstream?.syncing.then(|| FullSync {
                primary: primary.info.run_id.clone(),
                sync_requests: primary.info.sync_requests,
            });
            Some((replica.info.run_id.clone(), known.cloned().or(new)?))
        };
        let members =
            self.shards.iter().flat_map(|shard| shard.members.iter().map(move |one| (shard, one)));
        members.filter_map(|(shard, member)| under_way(shard, member)).collect()
    }

    /// This member's share of the requests that its primary has had since its copy began.
    pub(crate) fn further_sync_attempts(&self, shard: &Shard, member: &Member) -> Option<u64> {
        let beginning = self.history.full_syncs.get(&member.view()?.info.run_id)?;
        let (_, primary) = self.primary(shard)?;
        let replicas = shard.members.iter().filter(|member| member.pod.is_some()).skip(1).count();
        let requests = primary.info.sync_requests.saturating_sub(beginning.sync_requests);
        requests.checked_div(replicas as u64)
    }
}
