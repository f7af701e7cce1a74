//! Names servers that stall, are killed, or run into a limit of their container or of their own.

use std::time::Duration;

use valkey_operator_api::{KillCause, KillStatus, reason};
use valkey_operator_contract::timing::{HUNG_AFTER, stall_timeout};
use valkey_operator_contract::{Command, MemoryPressure};
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{Member, Shard, Timer};
use crate::stages::verdicts::blocked_after;
use crate::step::{Step, Verdict};

/// How long a kill stays in the `Warning` condition.
const KILL_SHOWN_SECONDS: i64 = 3600;

pub(super) const OUT_OF_MEMORY_FIX: &str =
    "Raise spec.resources.limits.memory, or lower a maxmemory that spec.config sets.";

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let members =
        facts.active_shards().flat_map(|shard| shard.kept().map(move |member| (shard, member)));
    let each = |(shard, member)| {
        [
            stall(facts, member),
            client_limit(member),
            make_room(facts, shard, member),
            memory(member),
            throttling(member),
        ]
    };
    members.flat_map(each).flatten().collect()
}

pub fn kills(facts: &Facts) -> Vec<Verdict> {
    let each = |member: &Member| {
        let kill = facts
            .last_kill(member)
            .filter(|kill| facts.unix_seconds - kill.time.0.as_second() < KILL_SHOWN_SECONDS)?;
        Some(Verdict::warn(describe_kill(&member.name, &kill)))
    };
    facts.members().filter_map(each).collect()
}

pub fn describe_kill(pod: &str, KillStatus { time, cause }: &KillStatus) -> Finding {
    let stalled = |what: &str| {
        Finding::new(
            reason::SERVER_STALLED,
            format!(
                "The server of pod {pod} was killed at {}, because {what} for longer than the stall timeout",
                time.0
            ),
        )
    };
    match cause {
        KillCause::OutOfMemory => Finding::new(
            reason::OOM_KILLED,
            format!("The kernel killed a process of pod {pod} at {} for lack of memory", time.0),
        )
        .fix(OUT_OF_MEMORY_FIX),
        KillCause::Script => {
            stalled("a script ran").fix("Shorten the script, or raise spec.stallTimeoutSeconds.")
        }
        _ => stalled("it answered nothing")
            .fix("Look for a slow command or disk, or raise spec.stallTimeoutSeconds."),
    }
}

fn stall(facts: &Facts, member: &Member) -> Option<Verdict> {
    let stall = member.agent.as_ref()?.stall.filter(|_| member.view().is_none())?;
    let doing =
        if stall.is_script { "is running a script" } else { "does not answer its own agent" };
    let finding =
        Finding::new(reason::SERVER_STALLED, format!("The server of pod {} {doing}", member.name));
    if stall.is_only_copy {
        let end = if stall.is_script {
            "End it with SCRIPT KILL or FUNCTION KILL"
        } else {
            "Look at its log"
        };
        return Some(Verdict::blocked(finding.fix(format!("It is not killed, because it may have the only copy. {end}; deleting the pod would lose its data."))));
    }
    let timeout = stall_timeout(facts.blueprint.spec.stall_timeout_seconds);
    let finding = finding
        .fix(format!("Its agent kills it after {timeout:?}, which spec.stallTimeoutSeconds sets."));
    Some(blocked_after(facts, Timer::Down(member.id), timeout + 3 * HUNG_AFTER, finding))
}

fn client_limit(member: &Member) -> Option<Verdict> {
    let evidence = format!(
        "Pod {} has reached its maxclients of {}, and refuses new connections",
        member.name,
        member.exhausted_client_limit()?
    );
    Some(Verdict::blocked(
        Finding::new(reason::TOO_MANY_CLIENTS, evidence)
            .fix("Raise maxclients in spec.config, which needs no restart, or close connections."),
    ))
}

fn make_room(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let agent = member
        .agent
        .as_ref()
        .filter(|agent| agent.exhausted_client_limit.is_some() && agent.stall.is_none())?;
    let keeps_replica_out =
        facts.primary(shard).is_some_and(|(primary, _)| primary.id == member.id)
            && shard
                .members
                .iter()
                .any(|other| facts.has_lasted(Timer::Unlinked(other.id), Duration::ZERO));
    let command = Command::MakeRoom { boot: agent.boot, clock_ms: agent.clock_ms };
    (member.view().is_none() || keeps_replica_out).then(|| {
        Verdict::act(Step::CommandAgent { member: member.id, command }, "maxclients is used up")
    })
}

fn memory(member: &Member) -> Option<Verdict> {
    let what = match member.agent.as_ref()?.memory_pressure? {
        MemoryPressure::ForkKilled => "killed a fork, which Valkey will retry",
        _ => "paused writes during a fork",
    };
    let finding = Finding::new(
        reason::MEMORY_PRESSURE,
        format!("To stay within its memory limit, pod {} has recently {what}", member.name),
    );
    Some(Verdict::warn(finding.fix("To avoid that, set the present maxmemory in spec.config, and raise the limit to three times that and at least 512Mi.")))
}

fn throttling(member: &Member) -> Option<Verdict> {
    member.agent.as_ref().filter(|agent| agent.is_throttled)?;
    let evidence = format!(
        "The CPU limit has recently throttled pod {} for most of the time, so its peers may take it for dead",
        member.name
    );
    Some(Verdict::warn(
        Finding::new(reason::CPU_THROTTLED, evidence)
            .fix("Raise or remove spec.resources.limits.cpu."),
    ))
}
