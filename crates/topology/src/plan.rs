use std::fmt;

use serde::{Deserialize, Serialize};

use crate::planner::Move;
use crate::{GossipMismatch, NodeId, Operation, SlotSet};

/// The next round of some work. Act on it, observe every node afresh, and plan again until it is done.
///
/// ```
/// use valkey_topology::{Action, Operation, Plan};
///
/// let node = "d6cf1190ff75c26a53693b11816d17923fc87ffd".parse()?;
/// let plan = Plan::Run(vec![Action::Run { node, operation: Operation::BumpEpoch }]);
/// assert_eq!(plan.to_string(), "d6cf1190: CLUSTER BUMPEPOCH");
/// assert_eq!(serde_json::from_str::<Plan>(&serde_json::to_string(&plan)?)?, plan);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub enum Plan {
    /// The cluster is as asked, and every node knows it.
    Done,
    /// There is nothing to do yet. Planners have no clock, so the deadline is the caller's.
    Wait(Wait),
    /// Run these in order, and stop at the first that fails. There is at least one.
    Run(Vec<Action>),
}

/// One step of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Send one `CLUSTER` command.
    Run { node: NodeId, operation: Operation },
    /// Move slots key by key, with `CLUSTER SETSLOT` and `MIGRATE`. It may stop part of the way.
    MoveKeys(Move<NodeId>),
    /// `FUNCTION DUMP` and `FUNCTION RESTORE`. Functions belong to no slot, so no move brings them.
    CopyFunctions { from: NodeId, to: NodeId },
}

/// What a [`Plan`] is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Wait {
    /// The node is reading its data.
    Loading(NodeId),
    /// The node says that the cluster is down.
    Down(NodeId),
    /// `observer` is behind on `node`.
    Gossip { observer: NodeId, node: NodeId, mismatch: GossipMismatch },
    /// These slots are between two owners.
    OwnerChange(SlotSet),
    /// The replica is not yet in sync.
    Sync(NodeId),
    /// Slots are on their way to or from the node.
    Migration(NodeId),
    /// Some node still counts on this one, which is gone.
    Replacement(NodeId),
}

impl Plan {
    /// Empty unless the plan is [`Plan::Run`].
    pub fn actions(&self) -> &[Action] {
        if let Self::Run(actions) = self { actions } else { &[] }
    }

    /// `None` if there are no actions, so that a planner goes on to its next step.
    pub(crate) fn of(actions: impl IntoIterator<Item = Action>) -> Option<Self> {
        let actions: Vec<_> = actions.into_iter().collect();
        (!actions.is_empty()).then_some(Self::Run(actions))
    }
}

/// One line for each action.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Wait(wait) => write!(f, "wait: {wait}"),
            Self::Run(actions) => {
                f.write_str(&actions.iter().map(Action::to_string).collect::<Vec<_>>().join("\n"))
            }
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run { node, operation } => write!(f, "{node:.8}: {operation}"),
            Self::MoveKeys(Move { from, to, slots }) => {
                write!(f, "{from:.8}: move slots {slots} to {to:.8}, key by key")
            }
            Self::CopyFunctions { from, to } => write!(f, "{from:.8}: copy functions to {to:.8}"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loading(node) => write!(f, "{node:.8} is loading its data"),
            Self::Down(node) => write!(f, "{node:.8} says that the cluster is down"),
            Self::Gossip { observer, node, mismatch } => {
                write!(f, "{node:.8} {mismatch} {observer:.8}")
            }
            Self::OwnerChange(slots) => write!(f, "slots {slots} are between two owners"),
            Self::Sync(node) => write!(f, "{node:.8} is not in sync with its primary"),
            Self::Migration(node) => write!(f, "{node:.8} is moving slots"),
            Self::Replacement(node) => write!(f, "some node still counts on {node:.8}"),
        }
    }
}
