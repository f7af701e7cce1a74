//! Confirms primaries that doubt their role, and keeps a lone shard writable while its replicas are away.

use valkey_operator_api::reason;
use valkey_operator_contract::{AgentStatus, Command};
use valkey_operator_plan::Finding;
use valkey_topology::NodeView;
use valkey_topology::guard::GRANT;

use super::{POD_RETURN, accept_loss_command, blocked_after};
use crate::memory::Sign;
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Step, Verdict};

/// A grant is renewed once a quarter of it has passed.
const RENEW_BELOW_MS: u128 = GRANT.as_millis() * 3 / 4;

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard| {
        let (primary, view) =
            snapshot.primary(shard).filter(|(_, view)| view.info.loading.is_none())?;
        let agent = primary.agent.as_ref().filter(|_| !shard.is_contested(primary, view))?;
        confirm(snapshot, shard, primary, view, agent)
            .or_else(|| grant(snapshot, shard, primary, view, agent))
    };
    snapshot.standing().filter_map(each).collect()
}

fn confirm(
    snapshot: &Snapshot,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    agent: &AgentStatus,
) -> Option<Verdict> {
    let is_deposed = shard.is_deposed(primary, view);
    // A stopping primary is in doubt because it is handing over.
    let is_new = !agent.admitted && snapshot.is_vacant(shard) && snapshot.is_formed();
    if !(agent.in_doubt || is_deposed || is_new) || primary.is_terminating() {
        return None;
    }
    if !snapshot.is_undisputed(shard, primary) {
        // Among several shards the majority settles it, and an admitted primary loses nothing by its doubt.
        return (!is_new && (!agent.admitted || snapshot.is_fenced()))
            .then(|| unconfirmed(snapshot, shard, primary));
    }
    let step = match shard.workload().filter(|_| is_deposed) {
        Some(workload) => {
            Step::Depose { shard: shard.index, uid: workload.uid.clone(), epoch: None }
        }
        None => Step::Tell {
            member: primary.id,
            command: Command::Admit { boot: agent.boot, clock_ms: agent.clock_ms },
        },
    };
    Some(Verdict::act(step, "no other member has taken over"))
}

fn grant(
    snapshot: &Snapshot,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    agent: &AgentStatus,
) -> Option<Verdict> {
    // The primary's own count shows a replica that only it has lost.
    let has_replica =
        snapshot.in_sync(shard).any(|member| member.id != primary.id && !member.is_terminating())
            && view.info.prompt_replicas > 0;
    if !snapshot.is_lone()
        || (snapshot.is_standalone() && !shard.is_recorded(primary))
        || !view.owns_slots()
        || !snapshot.has_fence(shard, primary)
        || has_replica
        || !agent.admitted
        || agent.in_doubt
    {
        return None;
    }
    if !snapshot.may_grant(shard, primary, view) {
        return Some(unconfirmed(snapshot, shard, primary));
    }
    let command = Command::Grant { boot: agent.boot, clock_ms: agent.clock_ms };
    let is_due = u128::from(agent.grant_left_ms) < RENEW_BELOW_MS;
    is_due
        .then(|| Verdict::act(Step::Tell { member: primary.id, command }, "no replica is in sync"))
}

fn unconfirmed(snapshot: &Snapshot, shard: &Shard, primary: &Member) -> Verdict {
    let evidence = format!(
        "Pod {} may have been replaced as primary by a member that does not answer",
        primary.name
    );
    let fix = format!(
        "Bring the other members back, or give their writes up with: {}",
        accept_loss_command(snapshot, shard.index)
    );
    blocked_after(
        snapshot,
        Sign::ShortOfCopies(shard.index),
        POD_RETURN,
        Finding::new(reason::PRIMARY_UNCONFIRMED, evidence).fix(fix),
    )
}
