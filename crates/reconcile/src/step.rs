use std::fmt;

use serde::Serialize;
use valkey_operator_api::{Request, RestoreStatus};
use valkey_operator_contract::{Command, MemberId};
use valkey_operator_resources::job::{ClusterJob, JobKind};
use valkey_operator_resources::keyring::{Files, LiveCopy, Waits};
use valkey_topology::{NodeId, NodeView, Operation, RoleChange, SlotSet};

use crate::snapshot::{Credential, LiveMember, Member, ObjectId, PrimaryRecord, Routing};

/// One thing to do. Steps name secrets and never hold them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Step {
    /// Stores what the spec and the user's own Secrets ask for, with these changes.
    WriteSecrets(Vec<KeyringChange>),
    Apply(ObjectId),
    Remove(ObjectId),
    CreateStatefulSet {
        shard: u16,
        size: u8,
    },
    AdoptStatefulSet {
        shard: u16,
        uid: String,
    },
    /// Together with its pods. Their PVCs stay.
    DeleteStatefulSet {
        shard: u16,
        uid: String,
    },
    /// Leaves its pods running, for a new StatefulSet to adopt. A PVC template can change in no other way.
    OrphanStatefulSet {
        shard: u16,
        uid: String,
    },
    /// Pods made from now on follow the spec. While it is unproven, the last proven template is kept beside it.
    WriteTemplate {
        shard: u16,
        uid: String,
        is_canary: bool,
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
    /// Records, before a takeover, the epoch whose primary must get no more write leases.
    RevokeWriteLease {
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
    MarkForRestart {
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
    GrowPvc {
        member: MemberId,
        uid: String,
        bytes: u64,
    },
    RetirePvc {
        member: MemberId,
        uid: String,
        retired: bool,
    },
    /// An owned PVC is deleted with the resource.
    OwnPvc {
        member: MemberId,
        uid: String,
        owned: bool,
    },
    DeletePvc {
        member: MemberId,
        uid: String,
    },
    /// Prompts the kubelet to refresh the pod's mounted files.
    RefreshMounts {
        member: MemberId,
        revision: String,
    },
    Operate {
        member: MemberId,
        expected: Expected,
        operation: Operation,
    },
    /// In Replication mode, like the next four: stores the primary record, if its Service still has this version.
    RecordPrimary {
        version: String,
        record: PrimaryRecord,
    },
    /// Copies the record onto a primary's PVC, which outlives the Service.
    MarkPvc {
        member: MemberId,
        uid: String,
        record: PrimaryRecord,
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
    /// Closes the connections of a former primary's clients, where its agent does not forward them.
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
    CommandAgent {
        member: MemberId,
        command: Command,
    },
    /// Removes the copier's checkpoints from a primary.
    DeleteCheckpoints {
        member: MemberId,
    },
    CreateJob(Box<ClusterJob>),
    DeleteJob {
        kind: JobKind,
        uid: String,
    },
    /// Creates a `ValkeyBackup`.
    StartBackup {
        name: String,
        is_scheduled: bool,
    },
    /// Removes a request's annotation, if it still has this value and the steps on `after` have succeeded.
    CloseRequest {
        request: Request,
        value: String,
        refusal: Option<String>,
        after: Option<MemberId>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum KeyringChange {
    /// Makes a new value, for every node to accept. `request` is noted, so that this happens once.
    BeginRotation { credential: Credential, request: String },
    /// Forgets that request, so that it can be made again.
    ForgetRequest,
    /// Takes the steps of a rotation that are due after these waits.
    Advance(Credential, Waits),
    /// The user's rules in the spec become those that a server starts with.
    AcceptRules(String),
    /// From now on, clients get notice of a new CA.
    MarkPublished,
    /// Lets clients in.
    FinishRestore { keys: u64, skipped: Vec<String> },
    /// Notes how far `spec.restore` has come, which decides who may sign in.
    RecordRestore(RestoreStatus),
    /// Notes what that restore is to load.
    AcceptFiles(Box<Files>),
    /// Begins, advances or forgets the copier's copy.
    SetCopy(Option<LiveCopy>),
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
///
/// The API server may refuse a change of the spec for ever, so no step of a failover shares an order with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Secrets,
    Object(ObjectId),
    StatefulSet(u16),
    PrimaryRecord,
    WriteLease(u16),
    Member(MemberId),
    Settings(MemberId),
    Pvc(MemberId),
    Request(Request),
    Job(JobKind),
    Backups,
}

impl Step {
    pub fn operate(member: &Member, view: &NodeView, operation: Operation) -> Self {
        Self::Operate { member: member.id, expected: Expected::of(view), operation }
    }

    pub fn change_role(member: &Member, view: &NodeView, change: RoleChange) -> Self {
        Self::ChangeRole { member: member.id, expected: Expected::of(view), change }
    }

    pub(crate) fn move_keys(
        (giver, from): LiveMember<'_>,
        (taker, to): LiveMember<'_>,
        slots: SlotSet,
    ) -> Self {
        Self::MoveKeys {
            from: (giver.id, Expected::of(from)),
            to: (taker.id, Expected::of(to)),
            slots,
        }
    }

    /// Whether it changes nothing for clients, so that `Ready` must not flicker for it.
    pub(crate) fn is_passive(&self) -> bool {
        matches!(
            self,
            Self::StartBackup { is_scheduled: true, .. } | Self::Apply(ObjectId::MetadataOf(_))
        ) || matches!(
            self.order(),
            Order::Job(JobKind::Drill | JobKind::Compare)
                | Order::Request(Request::Drill | Request::Compare)
        )
    }

    /// Whether it is no part of a failover, and so may queue behind other clusters' changes.
    #[doc(hidden)]
    pub fn can_wait(&self) -> bool {
        !matches!(self.order(), Order::PrimaryRecord | Order::WriteLease(_) | Order::Member(_))
    }

    #[doc(hidden)]
    pub fn order(&self) -> Order {
        match *self {
            // The keyring forgets a copy only once its checkpoints are gone.
            Self::WriteSecrets(_) | Self::DeleteCheckpoints { .. } => Order::Secrets,
            Self::CreateJob(ref job) => Order::Job(job.kind()),
            Self::DeleteJob { kind, .. } => Order::Job(kind),
            Self::StartBackup { .. } => Order::Backups,
            Self::Apply(object) | Self::Remove(object) => Order::Object(object),
            Self::RecordPrimary { .. } => Order::PrimaryRecord,
            Self::CreateStatefulSet { shard, .. }
            | Self::OrphanStatefulSet { shard, .. }
            | Self::RestoreTemplate { shard, .. }
            | Self::SaveShardSettings { shard, .. }
            | Self::AdoptStatefulSet { shard, .. }
            | Self::DeleteStatefulSet { shard, .. }
            | Self::WriteTemplate { shard, .. }
            | Self::Resize { shard, .. } => Order::StatefulSet(shard),
            Self::RevokeWriteLease { shard, .. } => Order::WriteLease(shard),
            Self::RefreshMounts { member, .. }
            | Self::Configure { member, .. }
            | Self::SavePodSettings { member, .. } => Order::Settings(member),
            Self::GrowPvc { member, .. }
            | Self::RetirePvc { member, .. }
            | Self::OwnPvc { member, .. } => Order::Pvc(member),
            Self::DeletePod { member, .. }
            | Self::EvictPod { member, .. }
            | Self::DeletePvc { member, .. }
            | Self::MarkForRestart { member, .. }
            | Self::MoveKeys { from: (member, _), .. }
            | Self::CopyFunctions { from: member, .. }
            | Self::MarkPvc { member, .. }
            | Self::ChangeRole { member, .. }
            | Self::Route { member, .. }
            | Self::Disconnect { member }
            | Self::Operate { member, .. }
            | Self::CommandAgent { member, .. } => Order::Member(member),
            Self::CloseRequest { request, after, .. } => {
                after.map_or(Order::Request(request), Order::Member)
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteSecrets(_) => f.write_str("write the Secrets"),
            Self::CreateJob(job) => write!(f, "create the {} Job", job.kind().word()),
            Self::DeleteJob { kind, .. } => write!(f, "delete the {} Job", kind.word()),
            Self::DeleteCheckpoints { member } => {
                write!(f, "delete the copier's checkpoints on {member}")
            }
            Self::StartBackup { name, .. } => write!(f, "create ValkeyBackup {name}"),
            Self::Apply(object) => write!(f, "apply {object}"),
            Self::Remove(object) => write!(f, "delete {object}"),
            Self::CreateStatefulSet { shard, .. } => {
                write!(f, "create shard {shard}'s StatefulSet")
            }
            Self::AdoptStatefulSet { shard, .. } => write!(f, "adopt shard {shard}'s StatefulSet"),
            Self::DeleteStatefulSet { shard, .. } => {
                write!(f, "delete shard {shard}'s StatefulSet")
            }
            Self::WriteTemplate { shard, .. } => write!(f, "write shard {shard}'s pod template"),
            Self::OrphanStatefulSet { shard, .. } => {
                write!(f, "replace shard {shard}'s StatefulSet, keeping its pods")
            }
            Self::RestoreTemplate { shard, .. } => {
                write!(f, "put back shard {shard}'s pod template")
            }
            Self::SaveShardSettings { shard, .. } => {
                write!(f, "save the settings in shard {shard}'s pod template")
            }
            Self::MarkForRestart { member, .. } => write!(f, "mark {member} for a restart"),
            Self::Configure { member, apply: true } => write!(f, "change the settings of {member}"),
            Self::Configure { member, apply: false } => {
                write!(f, "test the settings on a temporary server in {member}")
            }
            Self::SavePodSettings { member, .. } => write!(f, "save the settings of {member}"),
            Self::GrowPvc { member, bytes, .. } => {
                write!(f, "grow the PVC of {member} to {bytes} bytes")
            }
            Self::RetirePvc { member, retired: true, .. } => {
                write!(f, "retire the PVC of {member}")
            }
            Self::RetirePvc { member, retired: false, .. } => {
                write!(f, "reinstate the PVC of {member}")
            }
            Self::OwnPvc { member, owned: true, .. } => {
                write!(f, "tie the PVC of {member} to the resource")
            }
            Self::OwnPvc { member, owned: false, .. } => {
                write!(f, "let the PVC of {member} outlive the resource")
            }
            Self::MoveKeys { from: (from, _), to: (to, _), slots } => {
                write!(f, "move {} slots from {from} to {to}", slots.len())
            }
            Self::CopyFunctions { from, to } => write!(f, "copy the functions of {from} to {to}"),
            Self::Resize { shard, from, to, .. } => {
                write!(f, "resize shard {shard} from {from} to {to} pods")
            }
            Self::RevokeWriteLease { shard, epoch: Some(epoch), .. } => {
                write!(f, "revoke the write lease up to epoch {epoch} of shard {shard}")
            }
            Self::RevokeWriteLease { shard, epoch: None, .. } => {
                write!(f, "allow write leases again in shard {shard}")
            }
            Self::DeletePod { member, .. } => write!(f, "delete the pod of {member}"),
            Self::EvictPod { member, .. } => write!(f, "evict the pod of {member}"),
            Self::DeletePvc { member, .. } => write!(f, "delete the PVC of {member}"),
            Self::RecordPrimary {
                record: PrimaryRecord { candidate: Some(candidate), .. },
                ..
            } => {
                write!(f, "name member 0-{candidate} as the next primary")
            }
            Self::RecordPrimary { record: PrimaryRecord { term, primary, .. }, .. } => {
                write!(f, "record member 0-{primary} as primary in term {term}")
            }
            Self::MarkPvc { member, record, .. } => {
                write!(f, "note term {} on the PVC of {member}", record.term)
            }
            Self::ChangeRole { member, change: RoleChange::Promote, .. } => {
                write!(f, "promote {member}")
            }
            Self::ChangeRole { member, change, .. } => write!(f, "run {change} on {member}"),
            Self::Route { member, routing, .. } => write!(f, "label {member} with {routing:?}"),
            Self::Disconnect { member } => write!(f, "disconnect the clients of {member}"),
            Self::RefreshMounts { member, .. } => write!(f, "refresh the files of {member}"),
            Self::Operate { member, operation, .. } => write!(f, "run {operation} on {member}"),
            Self::CommandAgent { member, command: Command::AllowStart { .. } } => {
                write!(f, "let {member} start")
            }
            Self::CommandAgent { member, command: Command::ConfirmPrimary { .. } } => {
                write!(f, "confirm {member} as primary")
            }
            Self::CommandAgent { member, command: Command::RenewWriteLease { .. } } => {
                write!(f, "let {member} write without a replica")
            }
            Self::CommandAgent { member, command: Command::Resync { .. } } => {
                write!(f, "let the source replace the keys of {member}")
            }
            Self::CommandAgent { member, command: Command::NotePrimary { known, .. } } => {
                write!(f, "tell {member} that member 0-{} is primary", known.primary)
            }
            Self::CommandAgent { member, command: Command::SwitchOver { candidate, .. } } => {
                write!(f, "switch {member} over to its replica {candidate}")
            }
            Self::CommandAgent { member, command: Command::StopForwarding { .. } } => {
                write!(f, "stop {member} forwarding its clients")
            }
            Self::CommandAgent { member, command: Command::MakeRoom { .. } } => {
                write!(f, "make room for the operator's connections to {member}")
            }
            Self::CloseRequest { request, value, .. } => {
                write!(f, "close the request {}={value:.80}", request.annotation())
            }
        }
    }
}

pub type Plan = valkey_operator_plan::Plan<Step>;
pub type Verdict = valkey_operator_plan::Verdict<Step>;
