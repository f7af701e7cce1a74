//! Confirms the role of primaries that may have been replaced, and keeps a single shard writable while its replicas are away.

use valkey_operator_api::reason;
use valkey_operator_contract::timing::{POD_RETURN, WRITE_LEASE_RENEWAL};
use valkey_operator_contract::{AgentStatus, Command};
use valkey_operator_plan::Finding;
use valkey_topology::NodeView;

use crate::facts::Facts;
use crate::failover::{may_confirm_primary, may_renew_write_lease};
use crate::snapshot::{Member, Shard, Timer};
use crate::stages::verdicts::{accept_loss_command, blocked_after};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let each = |shard| {
        let (primary, view) =
            facts.primary(shard).filter(|(_, view)| view.info.loading.is_none())?;
        let agent = primary.agent.as_ref().filter(|_| !shard.is_being_replaced(primary, view))?;
        confirm(facts, shard, primary, view, agent)
            .or_else(|| renew_write_lease(facts, shard, primary, view, agent))
    };
    facts.active_shards().filter_map(each).collect()
}

fn confirm(
    facts: &Facts,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    agent: &AgentStatus,
) -> Option<Verdict> {
    let is_lease_revoked = shard.is_lease_revoked(primary, view);
    // A stopping primary's role is unconfirmed because it is switching over.
    let is_new = !agent.serves_replicas && facts.is_empty_shard(shard) && facts.is_formed();
    if !(agent.role_unconfirmed || is_lease_revoked || is_new) || primary.is_terminating() {
        return None;
    }
    if !may_confirm_primary(facts, shard, primary) {
        // Among several shards the majority settles it, and a primary that serves replicas loses nothing while its role is unconfirmed.
        return (!is_new && (!agent.serves_replicas || facts.is_fenced()))
            .then(|| unconfirmed(facts, shard, primary));
    }
    let step = match shard.stateful_set().filter(|_| is_lease_revoked) {
        Some(stateful_set) => Step::RevokeWriteLease {
            shard: shard.index,
            uid: stateful_set.uid.clone(),
            epoch: None,
        },
        None => Step::CommandAgent {
            member: primary.id,
            command: Command::ConfirmPrimary { boot: agent.boot, clock_ms: agent.clock_ms },
        },
    };
    Some(Verdict::act(step, "no other member has taken over"))
}

fn renew_write_lease(
    facts: &Facts,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    agent: &AgentStatus,
) -> Option<Verdict> {
    // The primary's own count shows a replica that only it has lost.
    let has_replica =
        facts.in_sync(shard).any(|member| member.id != primary.id && !member.is_terminating())
            && view.info.prompt_replicas > 0;
    if !facts.is_single_shard()
        || (facts.is_replication_mode() && !shard.is_recorded(primary))
        || !view.owns_slots()
        || !facts.has_fence(shard, primary)
        || has_replica
        || !agent.serves_replicas
        || agent.role_unconfirmed
    {
        return None;
    }
    if !may_renew_write_lease(facts, shard, primary, view) {
        return Some(unconfirmed(facts, shard, primary));
    }
    let command = Command::RenewWriteLease { boot: agent.boot, clock_ms: agent.clock_ms };
    let is_due = u128::from(agent.write_lease_left_ms) < WRITE_LEASE_RENEWAL.as_millis();
    is_due.then(|| {
        Verdict::act(Step::CommandAgent { member: primary.id, command }, "no replica is in sync")
    })
}

fn unconfirmed(facts: &Facts, shard: &Shard, primary: &Member) -> Verdict {
    let evidence = format!(
        "Pod {} may have been replaced as primary by a pod that does not answer",
        primary.name
    );
    let fix = format!(
        "Bring the other pods back, or accept the loss of their writes with: {}",
        accept_loss_command(facts, shard.index)
    );
    blocked_after(
        facts,
        Timer::ShortOfCopies(shard.index),
        POD_RETURN,
        Finding::new(reason::PRIMARY_UNCONFIRMED, evidence).fix(fix),
    )
}
