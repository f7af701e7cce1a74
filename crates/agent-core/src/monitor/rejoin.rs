//! In Replication mode: points a server that has lost its primary at the present one, with no operator.

use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::timing::REJOIN_LEASE;
use valkey_operator_contract::{KnownPrimary, Phase, port};
use valkey_topology::NodeView;

use crate::context::Context;
use crate::siblings::{Sibling, SiblingSurvey};

/// A new pod leaves the operator this long, which spares DNS the names of pods that are still to come.
const FIRST_SEARCH: Duration = Duration::from_secs(2);
/// How long a replica that is still linked to a former primary looks for the one that it was told of.
const SEARCH_AFTER_NOTICE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Rejoin {
    /// The primary, what its agent knows, and until when that may be acted on.
    found: Option<(NodeView, KnownPrimary, Duration)>,
}

impl Rejoin {
    /// `view` is absent until the server has loaded its files.
    pub fn is_searching(context: &Context, view: Option<&NodeView>) -> bool {
        let was_told = context
            .primary_noticed_at
            .is_some_and(|time| context.since(time) < SEARCH_AFTER_NOTICE);
        let is_lost = match view {
            None => context.may_be_in_service(),
            Some(view) if view.owns_slots() => {
                context.has_come(context.write_lease_ends())
                    && view.info.prompt_replicas == 0
                    && context.config.node.members > 1
            }
            Some(view) => {
                was_told || !view.info.upstream.is_some_and(|link| link.linked || link.syncing)
            }
        };
        context.config.hands_over()
            && is_lost
            && (context.known_primary().is_some() || context.has_come(FIRST_SEARCH))
    }

    /// Says whether the server is to be looked at now.
    pub fn note_survey(&mut self, context: &mut Context, survey: &SiblingSurvey) -> bool {
        self.found = context.find_primary(survey).and_then(|found| {
            let primary = found.view?;
            let sure_until = match has_no_rival(context, survey, primary) {
                true => found.is_sure_until.max(survey.began + REJOIN_LEASE),
                false => found.is_sure_until,
            };
            (!context.has_come(sure_until)).then(|| (primary.clone(), found.known, sure_until))
        });
        self.found.is_some()
    }

    /// The address to follow, if any.
    pub fn observe(&mut self, context: &mut Context, view: &NodeView) -> Option<IpAddr> {
        let is_connected = view.info.upstream.is_some_and(|link| link.linked || link.syncing);
        let upstream =
            view.info.source.as_ref().filter(|source| is_connected && source.port == port::TLS);
        if let Some(ip) = upstream.and_then(|source| source.ip()) {
            context.forwarding.note_primary(ip, context.now.elapsed);
        }

        let (primary, known, _) =
            self.found.take().filter(|(.., sure_until)| !context.has_come(*sure_until))?;
        let ours = context.known_primary();
        if view.info.switching_over
            || context.status.phase != Phase::Running
            || ours.is_some_and(|ours| ours.is_newer_than(known))
        {
            return None;
        }
        // The operator promotes a member before it tells anyone of the new term.
        if view.owns_slots() && ours.is_none_or(|ours| !known.is_newer_than(ours)) {
            return None;
        }
        // Only the operator detaches a replica that has a copy, and it counts on that one staying so.
        let was_detached = view.is_detached() && view.info.is_synced_replica();
        let would_lose_keys = view.info.keys > 0
            && primary.info.keys == 0
            && !primary.info.shares_history(&view.info.position.replication_id);
        if was_detached || would_lose_keys {
            return None;
        }
        if view.follows() != Some(primary.id()) {
            return Some(primary.ip);
        }
        context.set_known_primary(known);
        context.primary_noticed_at = None;
        None
    }
}

/// Whether no member could replace this primary, though its lease has run out. It gets a new one only from a replica.
fn has_no_rival(context: &Context, survey: &SiblingSurvey, primary: &NodeView) -> bool {
    let is_rival = |sibling: Sibling<'_>| match sibling.ip == primary.ip {
        true => sibling.agent.is_none_or(|agent| agent.role_unconfirmed),
        false => sibling.is_primary_or_candidate(),
    };
    context.status.files.as_ref().is_some_and(|files| files.is_held_by(primary))
        && survey.has_every_server(&context.config)
        && !survey.siblings().any(is_rival)
}
