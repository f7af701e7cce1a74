//! What the operator has said in the present phase, and what other agents say.

use std::time::Duration;

use valkey_operator_contract::timing::{ROLE_CHANGE_EXPIRY, WRITE_LEASE};
use valkey_operator_contract::{Command, Notice, Phase};

use crate::context::Context;

#[derive(Default)]
pub struct Commands {
    phase_began: Duration,
    pub may_start: bool,
    /// Until the monitor has acted on it.
    pub is_confirmed_primary: bool,
    pub write_lease_ends: Duration,
    /// Whether the outside primary may replace keys that it lacks.
    pub may_resync: bool,
    /// The ordinal to switch over to. Like the next, it lasts until the monitor has acted on it.
    pub candidate: Option<u8>,
    pub wants_room: bool,
}

impl Commands {
    pub fn since(phase_began: Duration) -> Self {
        Self { phase_began, ..Self::default() }
    }
}

/// Says whether the command still applies. One that was delayed on its way does not.
pub fn accept(context: &mut Context, command: Command) -> bool {
    let (Command::AllowStart { boot, clock_ms }
    | Command::ConfirmPrimary { boot, clock_ms }
    | Command::RenewWriteLease { boot, clock_ms }
    | Command::Resync { boot, clock_ms }
    | Command::NotePrimary { boot, clock_ms, .. }
    | Command::SwitchOver { boot, clock_ms, .. }
    | Command::StopForwarding { boot, clock_ms }
    | Command::MakeRoom { boot, clock_ms }) = command;
    let (ours, may_hand_over) =
        (context.persisted.known_primary, context.known_as_primary().is_some());
    let (seen, now) = (Duration::from_millis(clock_ms), context.now.elapsed);
    let commands = &mut context.commands;
    let is_about_this_phase = boot == context.status.boot && seen >= commands.phase_began;
    let is_recent = seen <= now && now - seen <= WRITE_LEASE;
    match (command, context.status.phase) {
        _ if !(is_about_this_phase && is_recent) => return false,
        (Command::AllowStart { .. }, Phase::StartBlocked) => commands.may_start = true,
        (Command::ConfirmPrimary { .. }, Phase::Running) => commands.is_confirmed_primary = true,
        (Command::Resync { .. }, Phase::Running) => commands.may_resync = true,
        (Command::RenewWriteLease { .. }, Phase::Running | Phase::Stopping)
            if !context.persisted.role_unconfirmed =>
        {
            // It counts from the status that the operator saw, so that a delay never lengthens it.
            commands.write_lease_ends = commands.write_lease_ends.max(seen + WRITE_LEASE);
        }
        (Command::NotePrimary { known, .. }, _) if known.supersedes(ours) => {
            context.set_known_primary(known)
        }
        (Command::SwitchOver { candidate, .. }, Phase::Running | Phase::Stopping)
            if may_hand_over && now - seen <= ROLE_CHANGE_EXPIRY =>
        {
            commands.candidate = Some(candidate)
        }
        (Command::StopForwarding { .. }, _) => context.forwarding.note_service_moved(now),
        (Command::MakeRoom { .. }, Phase::Running) => commands.wants_room = true,
        _ => return false,
    }
    true
}

/// Says whether this agent agrees.
pub fn hear(context: &mut Context, notice: Notice) -> bool {
    let (now, me) = (context.now.elapsed, context.config.me);
    match notice {
        Notice::Stalled { from } if from.shard == me.shard => context.stall_noticed_at = Some(now),
        Notice::StalledReplica { ip } if context.follows == Some(ip) => {
            context.stall_noticed_at = Some(now)
        }
        Notice::Primary { known } if context.config.hands_over() => {
            let is_outdated = context.known_primary().is_some_and(|ours| ours.is_newer_than(known));
            if is_outdated
                || (known.successor == Some(me.ordinal) && context.status.phase != Phase::Running)
            {
                return false;
            }
            context.set_known_primary(known);
            context.primary_noticed_at = Some(now);
        }
        _ => return false,
    }
    true
}
