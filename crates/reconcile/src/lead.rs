//! With cluster mode off: who is primary, by the operator's own record.
//!
//! Clients are routed only to the recorded primary, so no other member has taken their writes. A
//! successor is named first, then promoted, then recorded as primary, and only then routed to.

use serde::{Deserialize, Serialize};
use valkey_operator_resources::Blueprint;
use valkey_topology::{Endpoint, NodeView};

use crate::snapshot::{Member, Routing, Shard};
use crate::{Snapshot, Step};

/// Stored in an annotation, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lead {
    /// Rises with every promotion.
    pub term: u64,
    /// An ordinal, like the next.
    pub primary: u8,
    /// The member that is being promoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heir: Option<u8>,
    /// The outside primary that the data is a copy of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Endpoint>,
}

/// The object that the [`Lead`] is stored on.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Register {
    /// Its resource version.
    pub version: String,
    pub lead: Option<Lead>,
}

impl Shard {
    /// Should the register be lost, claims and labels still tell who led last.
    pub fn lead(&self) -> Option<Lead> {
        let on_claims = || {
            self.members
                .iter()
                .filter(|member| member.has_volume())
                .filter_map(|member| member.claim.as_ref()?.lead.as_ref())
                .max_by_key(|lead| lead.term)
        };
        let by_label = || {
            let labelled = self.members.iter().find(|member| member.routing().is_primary())?;
            Some(Lead { primary: labelled.id.ordinal, ..Lead::default() })
        };
        self.stored_lead().or_else(on_claims).cloned().or_else(by_label)
    }

    pub(crate) fn stored_lead(&self) -> Option<&Lead> {
        self.register.as_ref()?.lead.as_ref()
    }

    pub(crate) fn member_at(&self, ordinal: u8) -> Option<&Member> {
        self.members.iter().find(|member| member.id.ordinal == ordinal)
    }

    /// The recorded primary, or its successor as soon as that has taken over.
    pub(crate) fn leader(&self) -> Option<(&Member, &NodeView)> {
        let lead = self.lead()?;
        let live = |ordinal| self.live().find(|(member, _)| member.id.ordinal == ordinal);
        let leads = |(_, view): &(&Member, &NodeView)| {
            view.owns_slots() || (lead.source.is_some() && view.info.source == lead.source)
        };
        let recorded = live(lead.primary);
        // A hand-over can end after it was given up.
        let taken_over = || {
            let (_, old) = recorded.filter(|(_, view)| view.info.is_linked_replica())?;
            self.live().find(|(_, view)| old.follows() == Some(view.id())).filter(leads)
        };
        lead.heir
            .and_then(live)
            .filter(leads)
            .or_else(|| recorded.filter(leads))
            .or_else(taken_over)
    }

    /// Whether this member is the stored primary.
    pub(crate) fn is_recorded(&self, member: &Member) -> bool {
        self.stored_lead().is_some_and(|lead| {
            lead.primary == member.id.ordinal && lead.heir != Some(lead.primary)
        })
    }

    /// Whether this member is the stored primary, and the Service leads to it.
    pub(crate) fn is_routed_to(&self, member: &Member) -> bool {
        self.is_recorded(member) && member.routing().is_primary()
    }

    pub(crate) fn record(&self, lead: Lead) -> Option<Step> {
        Some(Step::Record { version: self.register.as_ref()?.version.clone(), lead })
    }

    /// The record that names the successor, unless it is named already.
    pub(crate) fn name_heir(&self, heir: &Member) -> Option<Lead> {
        let ordinal = heir.id.ordinal;
        let lead = Lead {
            heir: Some(ordinal),
            ..self.lead().unwrap_or(Lead { primary: ordinal, ..Lead::default() })
        };
        (self.stored_lead() != Some(&lead)).then_some(lead)
    }

    /// Whether member 0 may start as primary by itself: nothing else has, or could be, a better copy.
    #[doc(hidden)]
    pub fn is_solo(&self, blueprint: &Blueprint) -> bool {
        blueprint.is_standalone()
            && blueprint.spec.replicas == 0
            && blueprint.spec.follow.is_none()
            && self.lead().is_none_or(|lead| lead.source.is_none())
            && self.workload().is_none_or(|workload| workload.size <= 1)
            && self.members.iter().all(|member| {
                member.id.ordinal == 0 || (member.pod.is_none() && !member.has_volume())
            })
    }
}

impl Member {
    pub(crate) fn routing(&self) -> Routing {
        self.pod.as_ref().map(|pod| pod.routing).unwrap_or_default()
    }
}

impl Snapshot {
    /// Whether cluster mode is off.
    pub fn is_standalone(&self) -> bool {
        self.blueprint.is_standalone()
    }

    /// A member beyond the first shard that has a volume, which cluster mode must have left behind.
    pub(crate) fn stray(&self) -> Option<&Member> {
        self.shards
            .iter()
            .skip(1)
            .flat_map(|shard| &shard.members)
            .find(|member| member.has_volume())
    }

    /// Why the spec's source may not replace what the shard holds, if it may not.
    pub(crate) fn keeps_from_source<'a>(&self, shard: &'a Shard) -> Option<&'a Member> {
        let is_its_copy = shard.lead().and_then(|lead| lead.source) == self.blueprint.source();
        let has_own_keys = |member: &&Member| match member.view() {
            Some(view) => {
                (view.info.keys > 0 || view.info.loading.is_some())
                    && (!is_its_copy || view.owns_slots())
            }
            None => !is_its_copy && self.may_hide_data(member),
        };
        shard
            .members
            .iter()
            .find(has_own_keys)
            .filter(|_| self.blueprint.spec.follow.is_some() && !self.accepts_loss(shard))
    }
}
