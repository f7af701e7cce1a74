//! What the operator has said in the present phase.

use std::time::Duration;

use valkey_operator_contract::timing::WRITE_LEASE;
use valkey_operator_contract::{Command, Phase};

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
    | Command::Resync { boot, clock_ms }) = command;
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
        _ => return false,
    }
    true
}
