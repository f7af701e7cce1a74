//! With cluster mode off: keeps the record true, and the replicas with the recorded primary.

use std::net::SocketAddr;

use valkey_operator_api::reason;
use valkey_operator_contract::port;
use valkey_operator_plan::Finding;
use valkey_topology::{Endpoint, NodeView, RoleChange};

use crate::memory::{HAND_OVER, Sign};
use crate::snapshot::{Member, Shard};
use crate::{Lead, Snapshot, Step, Verdict};

pub fn record(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| match shard.leader() {
        Some((primary, view)) => settle(snapshot, shard, primary, view),
        None => abort_hand_over(snapshot, shard),
    };
    let strays = snapshot.stray().map(|member| {
        let evidence = format!(
            "Claim {} is from a cluster with several shards",
            snapshot.blueprint.claim_name(member.id)
        );
        Verdict::blocked(Finding::new(reason::LAYOUT_MISMATCH, evidence).fix(
            "Create this resource in mode Cluster or under another name, or delete the old claims.",
        ))
    });
    strays.into_iter().chain(snapshot.shard(0).and_then(each)).collect()
}

fn settle(
    snapshot: &Snapshot,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
) -> Option<Verdict> {
    let lead = shard.lead()?;
    let (settled, why) = match lead.heir {
        _ if !shard.is_recorded(primary) => {
            let term = lead.term.max(shard.deposed().unwrap_or_default()) + 1;
            (Lead { term, primary: primary.id.ordinal, heir: None, ..lead }, "it has taken over")
        }
        Some(heir)
            if shard.is_deposed(primary, view)
                || snapshot.has_lasted(Sign::Named(heir), HAND_OVER) =>
        {
            (Lead { heir: None, ..lead }, "its successor has not taken over")
        }
        _ => return None,
    };
    Some(Verdict::act(shard.record(settled)?, why))
}

fn abort_hand_over(snapshot: &Snapshot, shard: &Shard) -> Option<Verdict> {
    let (member, view) = shard
        .live()
        .find(|(member, _)| snapshot.has_lasted(Sign::HandingOver(member.id), HAND_OVER))?;
    // The replica may yet wake up and take over. It must not count as primary then.
    let step = match shard.lead()? {
        lead @ Lead { heir: Some(_), .. } => shard.record(Lead { heir: None, ..lead })?,
        _ => Step::change_role(member, view, RoleChange::AbortHandOver),
    };
    Some(Verdict::act(step, "its replica does not take over"))
}

pub fn repoint(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some((shard, (primary, source))) =
        snapshot.shard(0).and_then(|shard| Some((shard, shard.leader()?)))
    else {
        return Vec::new();
    };
    // One that would restart as primary would then wipe its replica.
    let may_feed = primary.agent.as_ref().is_some_and(|agent| agent.admitted && !agent.solo);
    if !may_feed || !shard.is_recorded(primary) || shard.is_contested(primary, source) {
        return Vec::new();
    }
    let address = SocketAddr::new(source.ip, port::TLS);
    let is_astray = |(member, view): &(&Member, &NodeView)| {
        let is_free = view.info.loading.is_none() && !view.info.handing_over;
        member.id != primary.id
            && view.follows() != Some(source.id())
            && is_free
            && (!member.is_terminating() || view.owns_slots())
    };
    let each = |(member, view)| {
        Verdict::act(
            Step::change_role(member, view, RoleChange::Follow(address.into())),
            format!("pod {} is primary", primary.name),
        )
    };
    shard.live().filter(is_astray).map(each).collect()
}

/// The agent of a stopping primary waits for this.
pub fn hand_over(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (primary, _) = shard.leader().filter(|(primary, _)| primary.is_terminating())?;
        let heir =
            snapshot.in_sync(shard).filter(|heir| !heir.is_terminating()).max_by_key(|heir| {
                (heir.can_lead(), heir.has_working_disk(), !snapshot.is_stale(heir))
            })?;
        Some(super::switch_to(snapshot, heir, format!("pod {} is stopping", primary.name)))
    };
    snapshot.shards.iter().filter_map(each).collect()
}

/// The next step of a switchover.
pub fn switch_to(shard: &Shard, heir: &Member, view: &NodeView) -> Option<Step> {
    let (primary, old) = shard.leader()?;
    match old.owns_slots() && shard.name_heir(heir).is_none() {
        true => Some(Step::change_role(
            primary,
            old,
            RoleChange::HandOver(SocketAddr::new(view.ip, port::TLS)),
        )),
        // A copy of an outside primary takes no writes, so it has nothing to hand over.
        false => promote(shard, heir, view),
    }
}

/// The next step that makes a member primary without asking the old one.
pub fn promote(shard: &Shard, heir: &Member, view: &NodeView) -> Option<Step> {
    match shard.name_heir(heir) {
        Some(lead) => shard.record(lead),
        None => Some(Step::change_role(
            heir,
            view,
            shard.lead()?.source.map_or(RoleChange::Promote, RoleChange::Follow),
        )),
    }
}

pub fn detach(shard: &Shard) -> Vec<Verdict> {
    let each = |(member, view)| {
        Verdict::act(
            Step::change_role(member, view, RoleChange::Follow(Endpoint::nowhere())),
            "its primary is gone, and must take no more writes",
        )
    };
    shard.live().filter(|(_, view)| !view.is_detached()).map(each).collect()
}
