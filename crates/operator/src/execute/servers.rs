//! Commands to servers, over the connections that they were observed on.

use crate::kubernetes::CallError;
use std::time::Duration;

use valkey_operator_agent_client::AgentClient;
use valkey_operator_client::{Error, Limits, Node, move_keys};
use valkey_operator_contract::{MemberId, user};
use valkey_operator_reconcile::{Expected, Facts, Step};
use valkey_topology::{Failover, Operation, SlotSet};

use super::{Executor, Outcome};

/// Repairs wait for the next pass, so a move takes only this much of one.
const MOVE_BUDGET: Duration = Duration::from_millis(400);

impl Executor<'_> {
    pub(super) fn server(&self, member: MemberId) -> Result<&Node, CallError> {
        self.links.server(member).ok_or_else(disconnected)
    }

    pub(super) fn agent(&self, member: MemberId) -> Result<&AgentClient, CallError> {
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

    /// Before a switchover in Cluster mode. It goes ahead even if this fails.
    pub(super) async fn spare_blocked_clients(&self, facts: &Facts, step: &Step) {
        let Step::Operate { member, operation: Operation::Failover(Failover::Coordinated), .. } =
            step
        else {
            return;
        };
        let primary = facts.shard(member.shard).and_then(|shard| facts.primary(shard)).filter(
            |(primary, view)| {
                primary.has_current_agent() && !view.info.version.redirects_blocked_clients()
            },
        );
        if let Some(server) = primary.and_then(|(primary, _)| self.links.server(primary.id))
            && let Err(error) = server.disconnect_blocked(user::is_internal).await
        {
            tracing::warn!("cannot disconnect blocked clients: {error}");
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
