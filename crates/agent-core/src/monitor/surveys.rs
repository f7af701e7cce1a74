//! Asks the shard's other members when any part of the monitor needs that, and gives each the answers.

use std::time::Duration;

use valkey_operator_contract::{Kill, KillCause};
use valkey_topology::NodeView;

use super::Monitor;
use super::rejoin::Rejoin;
use crate::context::Context;
use crate::effect::Effect;
use crate::siblings::SiblingSurvey;

/// A little under that of the rounds, so that each can have one.
const INTERVAL: Duration = Duration::from_millis(400);

impl Monitor {
    pub(super) fn ask_siblings(&mut self, context: &mut Context) {
        let view = self.view.as_deref();
        let is_requested = context.commands.candidate.is_some();
        if !self.next_survey.is_some_and(|due| is_requested || context.has_come(due)) {
            return;
        }
        let is_switching = view.is_some_and(|view| self.switchover.is_wanted(context, view));
        context.commands.candidate.take_if(|_| !is_switching);
        let is_needed = is_switching
            || self.discovery.wants_survey(context)
            || self.stall.is_stuck(context)
            || Rejoin::is_searching(context, view)
            || view.is_some_and(|view| self.peer_agents.is_check_due(context, view));
        let plain = || {
            let replicas =
                view.into_iter().flat_map(|view| &view.info.replicas).map(|replica| replica.ip);
            let primary = view.and_then(NodeView::primary).and_then(|primary| primary.address.ip);
            SiblingSurvey::new(
                context,
                replicas.chain(primary).chain(context.forwarding.last_primary()),
            )
        };
        if let Some(survey) = self.own_lease.question(context).or_else(|| is_needed.then(plain)) {
            self.next_survey = None;
            context.emit(Effect::AskSiblings(survey));
        }
    }

    pub(super) fn siblings_answered(&mut self, context: &mut Context, survey: &SiblingSurvey) {
        self.next_survey = Some(survey.began + INTERVAL);
        self.own_lease.note_survey(context, survey);
        self.discovery.note_survey(context, survey);
        self.peer_agents.note_survey(context, survey);
        if context.config.hands_over() && self.rejoin.note_survey(context, survey) {
            self.next_round = context.now.elapsed;
        }
        let Some(view) = self.view.as_ref().filter(|_| !self.is_loading) else {
            context.commands.candidate = None;
            return;
        };
        self.switchover.note_survey(context, view, survey);
        if let Some(cause) =
            self.stall.verdict(context, view, survey).filter(|_| self.killed.is_none())
        {
            let why = match cause {
                KillCause::Script => {
                    "it was killed, because a script ran for longer than the stall timeout"
                }
                _ => "it was killed, because it answered nothing for longer than the stall timeout",
            };
            context.status.last_kill =
                Some(Kill { cause, unix_seconds: context.now.unix_seconds() });
            self.kill(context, why);
        }
    }
}
