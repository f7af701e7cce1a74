//! Runs what a [`Cluster`](valkey_topology::Cluster) plans.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use valkey_topology::{Action, NodeId, Operation, Plan, Role, SWITCHOVER_TIMEOUT};

use crate::{Error, Limits, Node, copy_functions, move_keys};

const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    #[error("there is no connection to {0:.8}")]
    NotConnected(NodeId),
    #[error("{action}: {error}")]
    Failed { action: Box<Action>, error: Error },
}

/// Runs a plan's actions in order, and stops at the first that fails.
///
/// Either way, [observe](Node::observe_with_migrations) and plan again: it is never safe to resume a
/// plan. `limits` applies to each key-by-key move.
pub async fn run_plan(
    plan: &Plan,
    nodes: &BTreeMap<NodeId, Node>,
    limits: Limits,
) -> Result<(), RunError> {
    let node = |id: &NodeId| nodes.get(id).ok_or(RunError::NotConnected(*id));
    for action in plan.actions() {
        let outcome = match action {
            Action::Run { node: id, operation } => operate(node(id)?, operation).await,
            Action::MoveKeys(keys) => {
                move_keys(node(&keys.from)?, node(&keys.to)?, &keys.slots, limits).await.map(drop)
            }
            Action::CopyFunctions { from, to } => copy_functions(node(from)?, node(to)?).await,
        };
        outcome.map_err(|error| RunError::Failed { action: action.clone().into(), error })?;
    }
    Ok(())
}

/// A failover is waited for, or the next plan might ask a second replica while the first is at it.
async fn operate(node: &Node, operation: &Operation) -> Result<(), Error> {
    node.run(operation).await?;
    if matches!(operation, Operation::Failover(_)) {
        let deadline = Instant::now() + SWITCHOVER_TIMEOUT;
        while node.observe().await?.myself().role != Role::Primary && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(())
}
