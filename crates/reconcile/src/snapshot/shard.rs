//! A shard and its StatefulSet.

use serde::Serialize;
use valkey_operator_resources::workload::Storage;
use valkey_topology::NodeView;

use super::{Event, Make, Member, Obstacle};
use crate::Register;

#[derive(Clone, Debug, Serialize)]
pub struct Shard {
    pub index: u16,
    /// Whether the spec has it.
    pub wanted: bool,
    pub workload: Result<Option<Workload>, Obstacle>,
    /// Whether its disruption budget would refuse an eviction.
    pub budget_spent: bool,
    /// With cluster mode off, once the client Service exists.
    pub register: Option<Register>,
    /// By ordinal: every member that is wanted or has a pod or a claim.
    pub members: Vec<Member>,
}

/// A shard's StatefulSet.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Workload {
    pub uid: String,
    /// False for one that was restored or orphaned.
    pub owned: bool,
    pub size: u8,
    pub template: Make,
    /// Whether it keeps an earlier template to go back to.
    pub on_trial: bool,
    pub storage: Option<Storage>,
    /// The ordinal that was last added as a spare.
    pub spare: Option<u8>,
    /// Primaries up to this epoch are being replaced.
    pub deposed: Option<u64>,
    pub event: Option<Event>,
}

impl Shard {
    pub fn workload(&self) -> Option<&Workload> {
        self.workload.as_ref().ok()?.as_ref()
    }

    /// The members that the StatefulSet keeps a pod for.
    pub fn kept(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| match self.workload() {
            Some(workload) => member.id.ordinal < workload.size,
            None if member.pod.is_some() => self.wanted || !member.is_terminating(),
            None => self.wanted && member.claim.as_ref().is_none_or(|claim| !claim.retired),
        })
    }

    /// Whether it has or is to have pods.
    pub fn exists(&self) -> bool {
        self.wanted
            || !matches!(self.workload, Ok(None))
            || self.members.iter().any(|member| member.pod.is_some())
    }

    /// The members whose server answers, with what it says.
    pub fn live(&self) -> impl Iterator<Item = (&Member, &NodeView)> {
        self.members.iter().filter_map(|member| Some((member, member.view()?)))
    }
}
