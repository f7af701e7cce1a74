//! Mends what an interrupted move leaves behind.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_topology::planner::{self, Closing, Move};
use valkey_topology::{NodeId, NodeView, Operation, Role};

use super::reshard;
use crate::facts::Facts;
use crate::snapshot::{Shard, Timer};
use crate::stages::verdicts::accept_loss_command;
use crate::step::{Step, Verdict};

const SILENT_TARGET: Duration = Duration::from_secs(10);

pub fn close(facts: &Facts) -> Vec<Verdict> {
    let owners = |shard| {
        let second = facts.second_owner(shard).map(|(end, _)| end);
        facts.primary(shard).into_iter().chain(second)
    };
    let primaries: Vec<_> = facts.shards.iter().flat_map(owners).collect();
    let end = |id: NodeId| {
        primaries.iter().copied().find(|(_, view)| view.id() == id && view.info.loading.is_none())
    };

    let each = |closing| match closing {
        Closing::Finish(Move { from, to, slots }) => {
            Some(Step::move_keys(end(from)?, end(to)?, slots))
        }
        Closing::Orphaned(from, slot, to)
            if let Some(home) = facts
                .shard_of_node(to)
                .filter(|home| home.exists() && home.live().all(|(_, view)| view.id() != from)) =>
        {
            Some(Step::move_keys(end(from)?, facts.primary(home)?, [slot].into_iter().collect()))
        }
        Closing::Stabilize(node, slot) | Closing::Orphaned(node, slot, _) => {
            end(node).map(|(member, view)| Step::operate(member, view, Operation::Stabilize(slot)))
        }
    };
    let closings =
        planner::close_open_slots(&primaries.iter().map(|(_, view)| *view).collect::<Vec<_>>());
    let abandoned = facts.shards.iter().flat_map(|shard| close_abandoned_imports(facts, shard));
    let steps = closings.into_iter().filter_map(each).chain(abandoned);
    steps.map(|step| Verdict::act(step, "a slot is open")).collect()
}

/// A primary that was replaced while it imported its first slots has none to lose, so Valkey never demotes it.
fn close_abandoned_imports(facts: &Facts, shard: &Shard) -> Vec<Step> {
    let Some((primary, _)) = facts.primary(shard) else { return Vec::new() };
    let replaced = shard.live().filter(|(member, view)| {
        member.id != primary.id && view.owns_slots() && view.myself().slots.is_empty()
    });
    let mut steps = Vec::new();
    for (member, view) in replaced {
        let slots = view.myself().open_slots.iter().map(|open| open.slot());
        steps.extend(slots.map(|slot| Step::operate(member, view, Operation::Stabilize(slot))));
    }
    steps
}

/// Moves the slots of a shard's second owner to its primary, which the second owner can then follow.
pub fn merge(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let (source @ (member, from), slots) = facts.second_owner(shard)?;
        let target @ (primary, to) = facts.primary(shard)?;
        let is_ready = |ours: &NodeView, theirs: &NodeView| {
            ours.info.cluster_ok
                && !ours.is_moving_slots()
                && ours.hears(theirs)
                && ours.agrees_on(theirs)
        };
        let why = format!("pods {} and {} of one shard both own slots", member.name, primary.name);
        Some(match is_ready(from, to) && is_ready(to, from) {
            true => reshard::begin_move(source, target, slots, &why),
            false => vec![Verdict::wait(Finding::new(
                reason::LAYOUT_MISMATCH,
                format!(
                    "Slots move to pod {} once it can reach the other nodes: {why}",
                    primary.name
                ),
            ))],
        })
    };
    facts.shards.iter().filter_map(each).flatten().collect()
}

/// A source waits for a frozen target long after that has been replaced.
pub fn cancel(facts: &Facts) -> Vec<Verdict> {
    let is_lost = |id: NodeId| match facts.member_with(id) {
        Some((_, view)) => view.myself().role != Role::Primary,
        None => facts.shard_of_node(id).is_none_or(|home| {
            facts.primary(home).is_some()
                || facts.has_lasted(Timer::NoPrimary(home.index), SILENT_TARGET)
        }),
    };
    let each = |shard: &Shard| {
        let (primary, view) = facts.primary(shard)?;
        let mut running = view.migrations.iter().filter(|job| job.outgoing && job.is_running());
        let step = Step::operate(primary, view, Operation::CancelMigrations);
        running
            .any(|job| job.target.is_some_and(is_lost))
            .then(|| Verdict::act(step, "the target is gone"))
    };
    facts.shards.iter().filter_map(each).collect()
}

pub fn cover(facts: &Facts) -> Vec<Verdict> {
    let Some(unowned) =
        facts.unowned_slots().filter(|slots| !slots.is_empty() && facts.is_formed())
    else {
        return Vec::new();
    };
    let finding = Finding::new(
        reason::LAYOUT_MISMATCH,
        format!("No shard owns slots {:.80}", unowned.to_string()),
    );
    match facts.adoption() {
        Ok((member, view, slots)) => {
            let believed =
                slots.intersection(&view.nodes.owners().map(|owner| &owner.slots).collect());
            let forget = (!believed.is_empty()).then_some(Operation::DropSlots(believed));
            let operations =
                forget.into_iter().chain([Operation::BumpEpoch, Operation::AddSlots(slots)]);
            operations
                .map(|operation| {
                    Verdict::act(
                        Step::operate(member, view, operation),
                        "no primary claims those slots",
                    )
                })
                .collect()
        }
        Err(Some(claim)) => {
            let command = accept_loss_command(facts, 0);
            let fix = format!(
                "They were with node {:.8}, whose volumes are gone. Restore them, or serve the slots empty with: {command}",
                claim.id
            );
            vec![Verdict::blocked(finding.fix(fix))]
        }
        Err(None) => vec![Verdict::wait(finding)],
    }
}
