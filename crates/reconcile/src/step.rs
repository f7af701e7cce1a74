use std::fmt;

use serde::Serialize;
use valkey_operator_api::{Location, Request};
use valkey_operator_contract::{Command, MemberId};
use valkey_topology::{NodeId, NodeView, Operation, RoleChange, SlotSet};

use crate::Lead;
use crate::moves::End;
use crate::snapshot::{Member, ObjectId, Routing};

/// One thing to do. Steps name secrets and never hold them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Step {
    WriteSecrets,
    Apply(ObjectId),
    Remove(ObjectId),
    CreateWorkload {
        shard: u16,
        size: u8,
    },
    AdoptWorkload {
        shard: u16,
        uid: String,
    },
    /// Together with its pods. Their claims stay.
    DeleteWorkload {
        shard: u16,
        uid: String,
    },
    /// Leaves its pods running, for a new StatefulSet to adopt. A claim template can change in no other way.
    ReleaseWorkload {
        shard: u16,
        uid: String,
    },
    /// Pods made from now on follow the spec. On trial, the last proven template is kept beside it.
    WriteTemplate {
        shard: u16,
        uid: String,
        on_trial: bool,
    },
    /// Goes back to that template.
    RestoreTemplate {
        shard: u16,
        uid: String,
    },
    /// Changes the settings in a template, and nothing else.
    SaveShardSettings {
        shard: u16,
        uid: String,
    },
    Resize {
        shard: u16,
        uid: String,
        from: u8,
        to: u8,
        /// Whether the highest new member is only a spare.
        spare: bool,
    },
    /// Records, before a takeover, the epoch whose primary must get no more grants.
    Depose {
        shard: u16,
        uid: String,
        epoch: Option<u64>,
    },
    DeletePod {
        member: MemberId,
        uid: String,
    },
    /// Like [`Step::DeletePod`], if the shard's budget allows. That settles a race with a drain.
    EvictPod {
        member: MemberId,
        uid: String,
    },
    /// Notes on a pod that it is to be replaced.
    Condemn {
        member: MemberId,
        uid: String,
    },
    /// Has the agent try the spec's settings and, with `apply`, put them in force if it can.
    Configure {
        member: MemberId,
        apply: bool,
    },
    /// Makes the spec's settings those that the pod's container starts with.
    SavePodSettings {
        member: MemberId,
        uid: String,
    },
    GrowClaim {
        member: MemberId,
        uid: String,
        bytes: u64,
    },
    RetireClaim {
        member: MemberId,
        uid: String,
        retired: bool,
    },
    /// An owned claim is deleted with the resource.
    OwnClaim {
        member: MemberId,
        uid: String,
        owned: bool,
    },
    DeleteClaim {
        member: MemberId,
        uid: String,
    },
    /// Prompts the kubelet to refresh the pod's mounted files.
    Nudge {
        member: MemberId,
        revision: String,
    },
    Operate {
        member: MemberId,
        expected: Expected,
        operation: Operation,
    },
    /// With cluster mode off, like the next four: stores the lead, if its register still has this version.
    Record {
        version: String,
        lead: Lead,
    },
    /// Copies the lead onto a primary's claim, which outlives the register.
    MarkClaim {
        member: MemberId,
        uid: String,
        lead: Lead,
    },
    ChangeRole {
        member: MemberId,
        expected: Expected,
        change: RoleChange,
    },
    Route {
        member: MemberId,
        uid: String,
        routing: Routing,
    },
    /// Closes the connections of a former primary's clients.
    Disconnect {
        member: MemberId,
    },
    /// Key by key, as many of the slots as go in a moment.
    MoveKeys {
        from: (MemberId, Expected),
        to: (MemberId, Expected),
        slots: SlotSet,
    },
    CopyFunctions {
        from: MemberId,
        to: MemberId,
    },
    Tell {
        member: MemberId,
        command: Command,
    },
    CreateRestoreJob(Box<Location>),
    DeleteRestoreJob {
        uid: String,
    },
    /// Creates a `ValkeyBackup`.
    StartBackup {
        name: String,
    },
    /// Removes a request's annotation, if it still has this value and the steps on `after` have succeeded.
    CloseRequest {
        request: Request,
        value: String,
        refusal: Option<String>,
        after: Option<MemberId>,
    },
}

/// What a server must still be, on the connection that runs an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Expected {
    pub run_id: String,
    pub id: NodeId,
    pub follows: Option<NodeId>,
    pub owns_slots: bool,
}

impl Expected {
    pub fn of(view: &NodeView) -> Self {
        Self {
            run_id: view.info.run_id.clone(),
            id: view.id(),
            follows: view.follows(),
            owns_slots: view.owns_slots(),
        }
    }
}

/// Steps with the same order run one after another, and stop at a failure. The rest run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Secrets,
    Object(ObjectId),
    Workload(u16),
    Member(MemberId),
    Request(Request),
    Jobs,
}

impl Step {
    pub fn operate(member: &Member, view: &NodeView, operation: Operation) -> Self {
        Self::Operate { member: member.id, expected: Expected::of(view), operation }
    }

    pub fn change_role(member: &Member, view: &NodeView, change: RoleChange) -> Self {
        Self::ChangeRole { member: member.id, expected: Expected::of(view), change }
    }

    pub(crate) fn move_keys((giver, from): End<'_>, (taker, to): End<'_>, slots: SlotSet) -> Self {
        Self::MoveKeys {
            from: (giver.id, Expected::of(from)),
            to: (taker.id, Expected::of(to)),
            slots,
        }
    }

    #[doc(hidden)]
    pub fn order(&self) -> Order {
        match *self {
            Self::WriteSecrets => Order::Secrets,
            Self::CreateRestoreJob(_)
            | Self::DeleteRestoreJob { .. }
            | Self::StartBackup { .. } => Order::Jobs,
            Self::Apply(object) | Self::Remove(object) => Order::Object(object),
            Self::Record { .. } => Order::Object(ObjectId::ClientService),
            Self::CreateWorkload { shard, .. }
            | Self::ReleaseWorkload { shard, .. }
            | Self::RestoreTemplate { shard, .. }
            | Self::SaveShardSettings { shard, .. }
            | Self::AdoptWorkload { shard, .. }
            | Self::DeleteWorkload { shard, .. }
            | Self::WriteTemplate { shard, .. }
            | Self::Resize { shard, .. }
            | Self::Depose { shard, .. } => Order::Workload(shard),
            Self::DeletePod { member, .. }
            | Self::EvictPod { member, .. }
            | Self::DeleteClaim { member, .. }
            | Self::Condemn { member, .. }
            | Self::Configure { member, .. }
            | Self::SavePodSettings { member, .. }
            | Self::GrowClaim { member, .. }
            | Self::RetireClaim { member, .. }
            | Self::OwnClaim { member, .. }
            | Self::MoveKeys { from: (member, _), .. }
            | Self::CopyFunctions { from: member, .. }
            | Self::Nudge { member, .. }
            | Self::MarkClaim { member, .. }
            | Self::ChangeRole { member, .. }
            | Self::Route { member, .. }
            | Self::Disconnect { member }
            | Self::Operate { member, .. }
            | Self::Tell { member, .. } => Order::Member(member),
            Self::CloseRequest { request, after, .. } => {
                after.map_or(Order::Request(request), Order::Member)
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteSecrets => f.write_str("write the Secrets"),
            Self::CreateRestoreJob(_) => f.write_str("create the restore Job"),
            Self::DeleteRestoreJob { .. } => f.write_str("delete the restore Job"),
            Self::StartBackup { name } => write!(f, "create ValkeyBackup {name}"),
            Self::Apply(object) => write!(f, "apply {object}"),
            Self::Remove(object) => write!(f, "delete {object}"),
            Self::CreateWorkload { shard, .. } => write!(f, "create shard {shard}'s StatefulSet"),
            Self::AdoptWorkload { shard, .. } => write!(f, "adopt shard {shard}'s StatefulSet"),
            Self::DeleteWorkload { shard, .. } => write!(f, "delete shard {shard}'s StatefulSet"),
            Self::WriteTemplate { shard, .. } => write!(f, "write shard {shard}'s pod template"),
            Self::ReleaseWorkload { shard, .. } => {
                write!(f, "replace shard {shard}'s StatefulSet, keeping its pods")
            }
            Self::RestoreTemplate { shard, .. } => {
                write!(f, "put back shard {shard}'s pod template")
            }
            Self::SaveShardSettings { shard, .. } => {
                write!(f, "save the settings in shard {shard}'s pod template")
            }
            Self::Condemn { member, .. } => write!(f, "mark {member} for a restart"),
            Self::Configure { member, apply: true } => write!(f, "change the settings of {member}"),
            Self::Configure { member, apply: false } => {
                write!(f, "try the settings beside {member}")
            }
            Self::SavePodSettings { member, .. } => write!(f, "save the settings of {member}"),
            Self::GrowClaim { member, bytes, .. } => {
                write!(f, "grow the claim of {member} to {bytes} bytes")
            }
            Self::RetireClaim { member, retired: true, .. } => {
                write!(f, "retire the claim of {member}")
            }
            Self::RetireClaim { member, retired: false, .. } => {
                write!(f, "reinstate the claim of {member}")
            }
            Self::OwnClaim { member, owned: true, .. } => {
                write!(f, "tie the claim of {member} to the resource")
            }
            Self::OwnClaim { member, owned: false, .. } => {
                write!(f, "let the claim of {member} outlive the resource")
            }
            Self::MoveKeys { from: (from, _), to: (to, _), slots } => {
                write!(f, "move {} slots from {from} to {to}", slots.len())
            }
            Self::CopyFunctions { from, to } => write!(f, "copy the functions of {from} to {to}"),
            Self::Resize { shard, from, to, .. } => {
                write!(f, "resize shard {shard} from {from} to {to} pods")
            }
            Self::Depose { shard, epoch: Some(epoch), .. } => {
                write!(f, "end grants to epoch {epoch} of shard {shard}")
            }
            Self::Depose { shard, epoch: None, .. } => write!(f, "resume grants in shard {shard}"),
            Self::DeletePod { member, .. } => write!(f, "delete the pod of {member}"),
            Self::EvictPod { member, .. } => write!(f, "evict the pod of {member}"),
            Self::DeleteClaim { member, .. } => write!(f, "delete the claim of {member}"),
            Self::Record { lead: Lead { heir: Some(heir), .. }, .. } => {
                write!(f, "name member 0-{heir} as the next primary")
            }
            Self::Record { lead: Lead { term, primary, .. }, .. } => {
                write!(f, "record member 0-{primary} as primary in term {term}")
            }
            Self::MarkClaim { member, lead, .. } => {
                write!(f, "note term {} on the claim of {member}", lead.term)
            }
            Self::ChangeRole { member, change, .. } => write!(f, "run {change} on {member}"),
            Self::Route { member, routing, .. } => write!(f, "label {member} with {routing:?}"),
            Self::Disconnect { member } => write!(f, "disconnect the clients of {member}"),
            Self::Nudge { member, .. } => write!(f, "refresh the files of {member}"),
            Self::Operate { member, operation, .. } => write!(f, "run {operation} on {member}"),
            Self::Tell { member, command: Command::Release { .. } } => {
                write!(f, "let {member} start")
            }
            Self::Tell { member, command: Command::Admit { .. } } => {
                write!(f, "confirm {member} as primary")
            }
            Self::Tell { member, command: Command::Grant { .. } } => {
                write!(f, "let {member} write without a replica")
            }
            Self::Tell { member, command: Command::Resync { .. } } => {
                write!(f, "let the source replace the keys of {member}")
            }
            Self::CloseRequest { request, value, .. } => {
                write!(f, "close the request {}={value:.80}", request.annotation())
            }
        }
    }
}
