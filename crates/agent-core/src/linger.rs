//! Keeps the pod for a while after its server has stopped for good.

use std::time::Duration;

use valkey_operator_contract::Phase;
use valkey_operator_contract::timing::{FORWARDING_IDLE, OBSERVATION_INTERVAL, STOPPED_LINGER};

use crate::context::Context;
use crate::effect::Effect;
use crate::event::Event;
use crate::siblings::SiblingSurvey;

/// The kubelet would kill the container at the end of the grace period.
const BEFORE_KILL: Duration = Duration::from_secs(2);
/// A peer asks for status and dials the server at the same time.
const AFTER_CALL: Duration = Duration::from_millis(100);

pub struct Linger {
    /// A fenced primary goes on alone only once it has seen that this server is gone, and a deleted pod shows nothing.
    for_primary_until: Duration,
    for_clients_until: Duration,
    deadline: Duration,
    /// Absent while one is under way.
    next_survey: Option<Duration>,
}

impl Linger {
    pub fn begin(
        context: &mut Context,
        told_to_stop_at: Duration,
        was_fenced_replica: bool,
    ) -> Self {
        context.enter(Phase::Stopped, None);
        let now = context.now.elapsed;
        let has_successor = context.forwarding.last_primary().is_some();
        Self {
            for_primary_until: if was_fenced_replica { now + STOPPED_LINGER } else { now },
            for_clients_until: if has_successor { now + FORWARDING_IDLE } else { now },
            deadline: (told_to_stop_at + context.config.grace).saturating_sub(BEFORE_KILL),
            next_survey: Some(now),
        }
    }

    pub fn wake_at(&self, context: &Context) -> Duration {
        self.next_survey.unwrap_or(Duration::MAX).min(self.ends(context))
    }

    pub fn handle(&mut self, context: &mut Context, event: Event) {
        let now = context.now.elapsed;
        match event {
            Event::PeerCalled => {
                self.for_primary_until = self.for_primary_until.min(now + AFTER_CALL)
            }
            Event::ClientsForwarded => self.for_clients_until = now + FORWARDING_IDLE,
            Event::SiblingsAnswered(survey) => {
                context.find_primary(&survey);
                self.next_survey = Some(now + OBSERVATION_INTERVAL);
            }
            _ => {}
        }
    }

    /// Says whether the agent may exit.
    pub fn advance(&mut self, context: &mut Context) -> bool {
        if context.has_come(self.ends(context)) {
            return true;
        }
        context.forward_clients();
        if self.next_survey.take_if(|due| context.has_come(*due)).is_some()
            && context.may_be_in_service()
        {
            context.emit(Effect::AskSiblings(SiblingSurvey::new(
                context,
                context.forwarding.last_primary(),
            )));
        }
        false
    }

    fn ends(&self, context: &Context) -> Duration {
        let for_clients =
            if context.may_be_in_service() { self.for_clients_until } else { Duration::ZERO };
        self.for_primary_until.max(for_clients).min(self.deadline)
    }
}
