//! What the supervisor shows to the endpoints, and the orders that come back from them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::sync::{Notify, watch};
use valkey_operator_contract::{AgentStatus, Command, DryRunRequest, Phase};
use valkey_topology::guard::WRITE_LEASE;

use crate::source::SyncPermit;

pub struct Board {
    born: Instant,
    state: Mutex<State>,
    /// Why the pod is not ready, if it is not.
    unready: watch::Sender<Option<String>>,
    prompted: Notify,
    /// Settings that wait for their trial, or are having it.
    pub dry_run_request: watch::Sender<Option<DryRunRequest>>,
}

pub struct State {
    pub status: AgentStatus,
    pub tls: Arc<rustls::ServerConfig>,
    pub released: bool,
    pub admit: bool,
    pub sync_permit: SyncPermit,
    was_ready: bool,
    granted_until: Duration,
    phase_began: Duration,
}

impl Board {
    pub fn new(pod_uid: String, tls: Arc<rustls::ServerConfig>) -> Self {
        let boot =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let status =
            AgentStatus { pod_uid, boot, phase: Phase::Deciding, ..AgentStatus::default() };
        let state = State {
            status,
            tls,
            released: false,
            admit: false,
            sync_permit: SyncPermit::default(),
            was_ready: false,
            granted_until: Duration::ZERO,
            phase_began: Duration::ZERO,
        };
        Self {
            born: Instant::now(),
            state: Mutex::new(state),
            unready: watch::Sender::new(Some("starting".into())),
            prompted: Notify::new(),
            dry_run_request: watch::Sender::new(None),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Orders given about an earlier phase are void, except that a stopping server keeps its grant.
    pub fn enter(&self, phase: Phase, detail: Option<String>) {
        self.prompted.notify_waiters();
        let mut state = self.lock();
        state.status.detail = detail;
        if std::mem::replace(&mut state.status.phase, phase) != phase && phase != Phase::Stopping {
            (state.released, state.admit, state.granted_until) = (false, false, Duration::ZERO);
            state.sync_permit = SyncPermit::default();
            state.phase_began = self.born.elapsed();
        }
    }

    pub fn status(&self) -> AgentStatus {
        let write_lease_left_ms = self.grant_left().as_millis() as u64;
        AgentStatus {
            clock_ms: self.born.elapsed().as_millis() as u64,
            write_lease_left_ms,
            ..self.lock().status.clone()
        }
    }

    pub fn grant_left(&self) -> Duration {
        self.lock().granted_until.saturating_sub(self.born.elapsed())
    }

    /// Says whether the command still applies. One that was delayed on its way does not.
    pub fn obey(&self, command: Command) -> bool {
        let (Command::AllowStart { boot, clock_ms }
        | Command::ConfirmPrimary { boot, clock_ms }
        | Command::RenewWriteLease { boot, clock_ms }
        | Command::Resync { boot, clock_ms }) = command;
        let (seen, now) = (Duration::from_millis(clock_ms), self.born.elapsed());
        let mut state = self.lock();
        if boot != state.status.boot
            || seen < state.phase_began
            || seen > now
            || now - seen > WRITE_LEASE
        {
            return false;
        }
        match (command, state.status.phase) {
            (Command::AllowStart { .. }, Phase::StartBlocked) => state.released = true,
            (Command::ConfirmPrimary { .. }, Phase::Running) => state.admit = true,
            (Command::Resync { .. }, Phase::Running) => state.sync_permit.loss_accepted = true,
            (Command::RenewWriteLease { .. }, Phase::Running | Phase::Stopping)
                if !state.status.role_unconfirmed =>
            {
                state.granted_until = state.granted_until.max(seen + WRITE_LEASE);
            }
            _ => return false,
        }
        self.prompt();
        true
    }

    /// Has the server looked at again, so that the next status is fresh.
    pub fn prompt(&self) {
        self.prompted.notify_one();
    }

    /// Sleeps until the time is up or the operator has called.
    pub async fn rest(&self, time: Duration) {
        let _either_is_fine = tokio::time::timeout(time, self.prompted.notified()).await;
    }

    pub fn set_unready(&self, why: Option<String>) {
        self.lock().was_ready |= why.is_none();
        if let Some(why) = why.as_ref().filter(|_| self.unready.borrow().is_none()) {
            tracing::warn!("no longer ready: {why}");
        }
        self.unready.send_replace(why);
    }

    /// A new pod waits a little for readiness, so that the kubelet learns of it at once and not a
    /// period later, and writes no event for each failed probe.
    pub async fn unready(&self, time_limit: Duration) -> Option<String> {
        let time_limit = if self.lock().was_ready { Duration::ZERO } else { time_limit };
        let mut changes = self.unready.subscribe();
        let _read_again_below =
            tokio::time::timeout(time_limit, changes.wait_for(Option::is_none)).await.is_ok();
        self.unready.borrow().clone()
    }
}

#[cfg(test)]
mod tests {
    use valkey_operator_pki::{Authority, server_config};

    use super::*;

    /// A board that has been running a server for a minute, and its boot number.
    fn running() -> (Board, u64) {
        let Authority(identity) = Authority::generate("test", SystemTime::now()).unwrap();
        let mut board = Board::new(
            String::new(),
            server_config(&identity.certificate, &identity).unwrap().into(),
        );
        board.enter(Phase::Running, None);
        board.born -= Duration::from_secs(60);
        let boot = board.status().boot;
        (board, boot)
    }

    #[test]
    fn a_grant_counts_from_the_clock_that_it_echoes() {
        let (board, boot) = running();
        let now = board.status().clock_ms;
        assert!(!board.obey(Command::RenewWriteLease { boot, clock_ms: now - 5001 }));
        assert!(!board.obey(Command::RenewWriteLease { boot, clock_ms: now + 3_600_000 }));
        assert!(!board.obey(Command::RenewWriteLease { boot: boot + 1, clock_ms: now }));
        assert_eq!(board.grant_left(), Duration::ZERO);
        assert!(board.obey(Command::RenewWriteLease { boot, clock_ms: now - 1000 }));
        assert!(board.grant_left() <= Duration::from_secs(4));
    }

    #[test]
    fn an_order_about_an_earlier_run_of_the_server_is_void() {
        let (board, boot) = running();
        let clock_ms = board.status().clock_ms - 1;
        board.enter(Phase::StartBlocked, None);
        assert!(!board.obey(Command::AllowStart { boot, clock_ms }));
        board.enter(Phase::Running, None);
        assert!(!board.obey(Command::ConfirmPrimary { boot, clock_ms }));
    }
}
