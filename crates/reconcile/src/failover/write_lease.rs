//! When a primary may be told that it is the only one.

use valkey_topology::NodeView;

use crate::facts::Facts;
use crate::snapshot::{Member, Shard};

/// Whether no other member can have been promoted in place of this one, or a person accepts that.
pub fn may_confirm_primary(facts: &Facts, shard: &Shard, primary: &Member) -> bool {
    let others = || shard.members.iter().filter(|member| member.id != primary.id);
    let all_seen = facts.accepts_loss(shard)
        || facts.holds_nothing(shard)
        || !others().any(|member| facts.may_hide_data(member));
    all_seen && !others().filter_map(Member::view).any(NodeView::owns_slots)
}

/// Whether this primary may write with no replica: nobody else can be writing.
pub fn may_renew_write_lease(
    facts: &Facts,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
) -> bool {
    let others = || shard.members.iter().filter(|member| member.id != primary.id);
    let unreachable = others().filter(|member| !facts.is_reachable_or_down(member)).count();
    let has_rival = others()
        .filter_map(Member::view)
        .any(|other| other.owns_slots() && other.info.good_replicas != Some(0));
    let is_sure = primary.serves_replicas()
        && !shard.is_role_unconfirmed(primary, view)
        && (!facts.is_replication_mode() || shard.is_recorded(primary));
    is_sure && !has_rival && (unreachable <= 1 || facts.accepts_loss(shard))
}
