//! Keeps the fence open for as long as there is a write lease.
//!
//! The server is given the command that closes it together with the one that opens it, and runs that
//! by its own timer. So the lease ends even if the agent has stalled.

use std::time::Duration;

use crate::context::Context;

/// A lease that has grown by less is not worth a request.
const LEAST_GAIN: Duration = Duration::from_millis(100);
/// The server looks at its timers ten times a second.
const TIMER_DELAY: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Fence {
    /// When the server's timer runs out.
    timer_ends: Option<Duration>,
    is_open: bool,
    not_before: Duration,
}

impl Fence {
    pub fn is_open(&self, context: &Context) -> bool {
        self.is_open && self.timer_ends.is_some_and(|end| !context.has_come(end))
    }

    /// Until when to open it, if that is due.
    pub fn renewal(&self, context: &Context) -> Option<Duration> {
        let open_until = self.timer_ends.filter(|_| self.is_open).unwrap_or_default();
        let lease_ends = context.write_lease_ends();
        (lease_ends >= open_until.max(context.now.elapsed) + LEAST_GAIN
            && context.has_come(self.not_before))
        .then_some(lease_ends)
    }

    /// True once after the timer, which may have been lost or have overwritten a setting.
    pub fn has_just_closed(&mut self, context: &Context) -> bool {
        self.timer_ends.take_if(|end| context.has_come(*end + TIMER_DELAY)).is_some()
    }

    pub fn note_opened(&mut self, until: Duration) {
        (self.timer_ends, self.is_open) = (Some(until), true);
    }

    pub fn note_closed(&mut self) {
        self.is_open = false;
    }

    pub fn note_failure(&mut self, context: &Context, until: Duration) {
        *self = Self {
            timer_ends: Some(until),
            is_open: false,
            not_before: context.now.elapsed + RETRY,
        };
    }
}
