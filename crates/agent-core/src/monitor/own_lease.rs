//! In a single shard: how long this server may write with no replica, on the agent's own evidence.
//!
//! A primary that is not proven dead is replaced only by a member with a copy, and only once every
//! replica has given it up for [`FENCE_DELAY`](valkey_operator_contract::timing::FENCE_DELAY). So it may go on
//! for a while after any replica has shown that it still follows, and for as long as no other copy exists.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::MemberId;
use valkey_operator_contract::timing::OWN_LEASE;
use valkey_topology::{NodeView, Replica};

use crate::context::Context;
use crate::siblings::SiblingSurvey;

#[derive(Default)]
pub struct OwnLease {
    /// While the server is primary.
    copies: Option<OtherCopies>,
}

/// Whoever may have a copy that could be promoted.
struct OtherCopies {
    addresses: BTreeSet<IpAddr>,
    /// Members that have not been heard from in this tenure.
    unknown: BTreeSet<MemberId>,
    has_looked_for_spares: bool,
    /// When a replica was last seen to have connected. An older survey may have missed its copy.
    changed_at: Duration,
    /// With when it was asked for.
    last_view: (Arc<NodeView>, Duration),
}

impl OwnLease {
    pub fn observe(&mut self, context: &mut Context, view: &Arc<NodeView>, asked_at: Duration) {
        if !view.owns_slots() {
            self.copies = None;
            // It then takes writes from the instant of its promotion.
            if view.info.is_synced_replica()
                && view.primary().is_some_and(|primary| !primary.is_failing())
            {
                extend(context, asked_at);
            }
            return;
        }
        let siblings = || context.config.node.siblings(context.config.me).collect();
        let copies = self.copies.get_or_insert_with(|| OtherCopies {
            addresses: BTreeSet::new(),
            unknown: siblings(),
            has_looked_for_spares: false,
            changed_at: context.now.elapsed,
            last_view: (view.clone(), asked_at),
        });
        let (last, last_asked_at) =
            std::mem::replace(&mut copies.last_view, (view.clone(), asked_at));
        let earlier =
            |replica: &Replica| last.info.replicas.iter().find(|old| old.ip == replica.ip);
        let arrivals =
            view.info.replicas.iter().filter(|replica| earlier(replica).is_none()).count();
        // A replica may have come and gone between the two looks.
        if view
            .info
            .sync_requests
            .checked_sub(last.info.sync_requests)
            .is_none_or(|requests| requests > arrivals as u64)
        {
            (copies.unknown, copies.has_looked_for_spares) = (siblings(), false);
        }
        if view.info.sync_requests != last.info.sync_requests {
            copies.changed_at = context.now.elapsed;
        }
        // At every look, because a refusal can also come from a firewall, which leaves the link open.
        copies.addresses.extend(view.info.replicas.iter().map(|replica| replica.ip));

        for replica in view.info.replicas.iter().filter(|replica| replica.online) {
            if let Some(acknowledged_at) =
                asked_at.checked_sub(Duration::from_secs(replica.lag_seconds + 1))
            {
                extend(context, acknowledged_at);
            }
            if earlier(replica).is_some_and(|old| old.online && old.offset < replica.offset) {
                extend(context, last_asked_at);
            }
        }
        if copies.are_gone() && !context.persisted.role_unconfirmed {
            extend(context, asked_at);
        }
    }

    /// A survey, if there is anything to find out.
    pub fn question(&self, context: &Context) -> Option<SiblingSurvey> {
        let copies = self.copies.as_ref()?;
        let replicas = &copies.last_view.0.info.replicas;
        let is_prompt = |ip: &IpAddr| {
            replicas
                .iter()
                .any(|replica| replica.ip == *ip && replica.online && replica.lag_seconds <= 1)
        };
        let is_settled = copies.has_looked_for_spares
            && copies.unknown.is_empty()
            && copies.addresses.iter().all(is_prompt);
        let survey = || SiblingSurvey::new(context, copies.addresses.iter().copied());
        (!is_settled).then(|| {
            if copies.has_looked_for_spares {
                survey()
            } else {
                survey().with_unlisted_members(context)
            }
        })
    }

    pub fn note_survey(&mut self, context: &mut Context, survey: &SiblingSurvey) {
        let Some(copies) = self.copies.as_mut().filter(|_| !context.persisted.role_unconfirmed)
        else {
            return;
        };
        let view = &copies.last_view.0;
        if survey.siblings().any(|sibling| sibling.follows(view)) {
            extend(context, survey.began);
        }
        // Once the lease has run out, a member may have been promoted and taken writes before it died.
        if context.has_come(context.write_lease_ends()) || survey.began < copies.changed_at {
            return;
        }
        copies.has_looked_for_spares |= survey.has_unlisted_members;
        let is_connected = |ip: IpAddr| view.info.replicas.iter().any(|replica| replica.ip == ip);
        copies.addresses.retain(|ip| !survey.is_refused_at(*ip));
        for sibling in survey.siblings() {
            copies.unknown.remove(&sibling.member);
            if sibling.has_no_copy() && !is_connected(sibling.ip) {
                copies.addresses.remove(&sibling.ip);
            } else {
                copies.addresses.insert(sibling.ip);
            }
        }
    }
}

impl OtherCopies {
    fn are_gone(&self) -> bool {
        self.has_looked_for_spares && self.unknown.is_empty() && self.addresses.is_empty()
    }
}

fn extend(context: &mut Context, evidence_at: Duration) {
    context.own_lease_ends = context.own_lease_ends.max(evidence_at + OWN_LEASE);
}
