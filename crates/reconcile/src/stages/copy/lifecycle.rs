//! Takes a copy through its [phases](CopyPhase), so that it replaces no client's keys and ends with all of the source's.

use valkey_operator_api::reason;
use valkey_operator_contract::digest;
use valkey_operator_contract::job::CopyState;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::JobKind;
use valkey_operator_resources::keyring::{CopyPhase, LiveCopy};
use valkey_topology::Version;

use super::supervision;
use crate::facts::{Facts, Loss};
use crate::snapshot::{JobState, Member};
use crate::stages::jobs;
use crate::stages::objects::rotation::{is_loaded_everywhere, is_loaded_in_reach};
use crate::stages::verdicts::{accept_loss_command, request_command};
use crate::step::{KeyringChange, Step, Verdict};

/// The first with `import-mode`.
const OLDEST: Version = Version(8, 1, 0);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let problem = facts.secrets.source_problem.as_ref().map(|problem| {
        let fix = "Create or correct that Secret, or change spec.follow.";
        Verdict::blocked(Finding::new(reason::SOURCE_UNUSABLE, problem).fix(fix))
    });
    let verdicts = match (&facts.secrets.copy, facts.source_for_copier()) {
        (Some(copy), _) if copy.phase == CopyPhase::Ending => clean_up(facts),
        (Some(copy), None) if copy.phase == CopyPhase::Announced => {
            Vec::from_iter(set(facts, None, "spec.follow has been removed"))
        }
        (Some(copy), None) => leave(facts, copy),
        (Some(copy), Some(source))
            if copy.source == source
                && facts.is_copier_allowed()
                && facts.loss_by_copier().is_none()
                && !(facts.has_copier_stopped() && is_loss_accepted(facts)) =>
        {
            follow(facts, copy)
        }
        (_, Some(source)) if problem.is_none() => Vec::from_iter(begin(facts, source)),
        _ => Vec::new(),
    };
    problem.into_iter().chain(verdicts).collect()
}

fn set(facts: &Facts, copy: Option<LiveCopy>, why: &str) -> Option<Verdict> {
    jobs::change_keyring(facts, vec![KeyringChange::SetCopy(copy)], why)
}

fn is_loss_accepted(facts: &Facts) -> bool {
    facts.shard(0).is_some_and(|shard| facts.accepts_loss(shard))
}

fn held(facts: &Facts, evidence: String, choice: &str) -> Verdict {
    Verdict::blocked(
        Finding::new(reason::CHANGE_HELD, evidence)
            .fix(format!("{choice}: {}", accept_loss_command(facts, 0))),
    )
}

fn begin(facts: &Facts, source: String) -> Option<Verdict> {
    let phase = facts.copy_phase();
    match facts.loss_by_copier().filter(|_| !is_loss_accepted(facts)) {
        Some(_) if phase == Some(CopyPhase::Announced) => {
            return set(facts, None, "a client has written a key");
        }
        Some(Loss::KeysOf(member)) => {
            let evidence =
                format!("Following {source} would replace the keys that pod {} has", member.name);
            return Some(held(
                facts,
                evidence,
                "Revert spec.follow, or accept the loss of those keys with",
            ));
        }
        Some(Loss::Copy(why)) => {
            let evidence =
                format!("The copy keeps its keys and has stopped following the source: {why}");
            let choice = "Remove spec.follow to make this copy writable, or replace it with what the source has now";
            return Some(held(facts, evidence, choice));
        }
        None => {}
    }
    if let Some(finding) = unfit_server(facts) {
        return Some(Verdict::blocked(finding));
    }
    let is_seen = facts.is_formed()
        && facts.closure().is_none_or(|_| phase.is_some())
        && facts.active_shards().all(|shard| facts.primary(shard).is_some())
        && !facts.members().any(|member| facts.may_hide_data(member));
    let next = match phase {
        None if is_seen => CopyPhase::Announced,
        Some(_) if is_seen && is_loaded_everywhere(facts) => CopyPhase::FirstCopy,
        _ => {
            let evidence = format!(
                "The copy of {source} begins once every shard serves, and takes no client's writes"
            );
            return Some(Verdict::wait(Finding::new(reason::COPYING, evidence)));
        }
    };
    let id = digest([
        &facts.blueprint.uid,
        &facts.secrets.serial.to_string(),
        &facts.unix_seconds.to_string(),
    ]);
    set(facts, Some(LiveCopy { id, source, phase: next }), "spec.follow asks for it")
}

fn unfit_server(facts: &Facts) -> Option<Finding> {
    if let Some(version) =
        facts.views().map(|view| view.info.version).min().filter(|version| *version < OLDEST)
    {
        let evidence = format!("Valkey {version} cannot be a copy of this source");
        return Some(
            Finding::new(reason::SOURCE_UNUSABLE, evidence)
                .fix("Set spec.image to Valkey 8.1 or later."),
        );
    }
    // That of the first release cannot take the right to write from the default user.
    let is_old = |member: &&Member| {
        member.pod.as_ref().is_some_and(|pod| !facts.has_our_agent(&pod.revision))
    };
    let evidence =
        format!("Pod {} has the agent of an earlier operator", facts.members().find(is_old)?.name);
    let fix = format!(
        "Replace the pods with: {}",
        request_command(facts, valkey_operator_api::Request::Restart, "all")
    );
    Some(Finding::new(reason::CHANGE_HELD, evidence).fix(fix))
}

fn follow(facts: &Facts, copy: &LiveCopy) -> Vec<Verdict> {
    let is_complete = facts.copy_progress().is_some_and(|progress| progress.is_whole == Some(true));
    let opening = (copy.phase == CopyPhase::FirstCopy && is_complete).then(|| {
        set(
            facts,
            Some(LiveCopy { phase: CopyPhase::Following, ..copy.clone() }),
            "the first copy is complete",
        )
    });
    opening.flatten().into_iter().chain(supervision::plan(facts, copy)).collect()
}

/// The copier goes on until it has caught up, or until nothing more can be had from the source.
fn leave(facts: &Facts, copy: &LiveCopy) -> Vec<Verdict> {
    let end = || {
        Vec::from_iter(set(
            facts,
            Some(LiveCopy { phase: CopyPhase::Ending, ..copy.clone() }),
            "spec.follow has been removed",
        ))
    };
    let hold = |why: &str| {
        let evidence = format!("spec.follow was removed, but the copy of {} {why}", copy.source);
        vec![held(facts, evidence, "Set it again, or make the copy writable as it is with")]
    };
    let progress = facts.copy_progress().cloned().unwrap_or_default();
    match (facts.copy_job().map(|job| &job.state), &progress.state) {
        _ if is_loss_accepted(facts) => end(),
        (Some(JobState::Failed(why)), _) => hold(&format!("lacks writes, because {why}")),
        (_, CopyState::Streaming) if progress.lag_seconds == Some(0) => end(),
        (_, state) if progress.is_source_gone || matches!(state, CopyState::Held(_)) => {
            match progress.is_whole {
                Some(true) => end(),
                _ => hold("is not complete"),
            }
        }
        _ => {
            let evidence =
                format!("The copy becomes writable once it has caught up with {}", copy.source);
            let fix = format!(
                "To accept the loss of the remaining writes: {}",
                accept_loss_command(facts, 0)
            );
            let waiting = Verdict::wait(Finding::new(reason::COPYING, evidence).fix(fix));
            [waiting].into_iter().chain(supervision::plan(facts, copy)).collect()
        }
    }
}

fn clean_up(facts: &Facts) -> Vec<Verdict> {
    let primaries: Option<Vec<_>> =
        facts.voting_shards().map(|shard| facts.primary(shard)).collect();
    match (facts.job(JobKind::Copy), primaries) {
        // Until then the copier applies what is still on its way.
        (Some(job), _) if is_loaded_in_reach(facts) => {
            vec![jobs::delete(JobKind::Copy, job, "the copy has ended")]
        }
        (None, Some(primaries)) if is_loaded_in_reach(facts) => {
            let delete = |(member, _): (&Member, _)| {
                Verdict::act(Step::DeleteCheckpoints { member: member.id }, "the copy has ended")
            };
            primaries
                .into_iter()
                .map(delete)
                .chain(set(facts, None, "the copy has ended"))
                .collect()
        }
        _ => {
            vec![Verdict::wait(Finding::new(
                reason::COPYING,
                "The pods are enabling writes for clients",
            ))]
        }
    }
}
