//! Commands to servers, over the connections that they were observed on.

use crate::kubernetes::CallError;
use std::time::Duration;

use valkey_operator_client::{Error, Limits, Node, move_keys};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::Expected;
use valkey_topology::{Operation, SlotSet};

use super::{Executor, Outcome};
use crate::agent::Agent;

/// Repairs wait for the next pass, so a move takes only this much of one.
const MOVE_BUDGET: Duration = Duration::from_millis(400);

impl Executor<'_> {
    pub(super) fn server(&self, member: MemberId) -> Result<&Node, CallError> {
        self.links.server(member).ok_or_else(disconnected)
    }

    pub(super) fn agent(&self, member: MemberId) -> Result<&Agent, CallError> {
        self.links.agent(member).ok_or_else(disconnected)
    }

    pub(super) async fn unchanged(
        &self,
        member: MemberId,
        expected: &Expected,
    ) -> Result<&Node, CallError> {
        let node = self.server(member)?;
        match Expected::of(&node.observe().await?) == *expected {
            true => Ok(node),
            false => Err(CallError::Outdated("the node has changed its role".to_owned())),
        }
    }

    pub(super) async fn operate(
        &self,
        member: MemberId,
        expected: &Expected,
        operation: &Operation,
    ) -> Outcome {
        let node = match operation {
            // A meeting is right in any role.
            Operation::Meet { .. } => self.server(member)?,
            _ => self.unchanged(member, expected).await?,
        };
        match node.run(operation).await {
            // Gossip was there first.
            Err(Error::Server(why)) if why.contains("Unknown node") => {
                Err(CallError::Outdated(why))
            }
            outcome => Ok(outcome?),
        }
    }

    pub(super) async fn move_keys(
        &self,
        from: &(MemberId, Expected),
        to: &(MemberId, Expected),
        slots: &SlotSet,
    ) -> Outcome {
        let (source, target) =
            tokio::try_join!(self.unchanged(from.0, &from.1), self.unchanged(to.0, &to.1))?;
        move_keys(
            source,
            target,
            slots,
            Limits { budget: MOVE_BUDGET, stall: self.node_timeout * 3 / 4 },
        )
        .await?;
        Ok(())
    }
}

fn disconnected() -> CallError {
    CallError::Outdated("the connection is gone".to_owned())
}
