//! A shard and its StatefulSet.

use serde::{Deserialize, Serialize};
use valkey_operator_resources::workload::Storage;
use valkey_topology::NodeView;

use super::{ClientService, Event, Member, NameConflict, PodRevision, PrimaryRecord};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub index: u16,
    /// Whether the spec has it.
    pub wanted: bool,
    pub stateful_set: Result<Option<StatefulSet>, NameConflict>,
    /// Whether its disruption budget would refuse an eviction.
    pub budget_spent: bool,
    /// In Replication mode, once the client Service exists.
    pub service: Option<ClientService>,
    /// By ordinal: every member that is wanted or has a pod or a PVC.
    pub members: Vec<Member>,
}

/// A shard's StatefulSet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StatefulSet {
    pub uid: String,
    /// False for one that was restored or orphaned.
    pub owned: bool,
    pub size: u8,
    pub template: PodRevision,
    /// Whether it keeps an earlier template to go back to.
    pub is_canary: bool,
    pub storage: Option<Storage>,
    /// Whether that template has other labels or annotations than the spec gives PVCs.
    #[serde(default)]
    pub has_old_pvc_metadata: bool,
    /// The ordinal that was last added as a spare.
    pub spare: Option<u8>,
    /// Primaries up to this epoch are being replaced.
    pub revoked_epoch: Option<u64>,
    pub event: Option<Event>,
}

impl Shard {
    pub fn stateful_set(&self) -> Option<&StatefulSet> {
        self.stateful_set.as_ref().ok()?.as_ref()
    }

    /// The members that the StatefulSet keeps a pod for.
    pub fn kept(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| match self.stateful_set() {
            Some(stateful_set) => member.id.ordinal < stateful_set.size,
            None if member.pod.is_some() => self.wanted || !member.is_terminating(),
            None => self.wanted && member.pvc.as_ref().is_none_or(|pvc| !pvc.retired),
        })
    }

    pub(crate) fn member_at(&self, ordinal: u8) -> Option<&Member> {
        self.members.iter().find(|member| member.id.ordinal == ordinal)
    }

    pub(crate) fn stored_record(&self) -> Option<&PrimaryRecord> {
        self.service.as_ref()?.record.as_ref()
    }

    pub(crate) fn revoked_epoch(&self) -> Option<u64> {
        self.stateful_set()?.revoked_epoch
    }

    /// Whether it has or is to have pods.
    pub fn exists(&self) -> bool {
        self.wanted
            || !matches!(self.stateful_set, Ok(None))
            || self.members.iter().any(|member| member.pod.is_some())
    }

    /// The members whose server answers, with what it says.
    pub fn live(&self) -> impl Iterator<Item = (&Member, &NodeView)> {
        self.members.iter().filter_map(|member| Some((member, member.view()?)))
    }
}
