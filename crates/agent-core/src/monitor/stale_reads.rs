//! In Replication mode: sends the clients of a replica that has lost its primary back to the read Service.
//!
//! The agent cannot know whether its pod has left that Service. If it has not, the clients return.

use std::time::Duration;

use valkey_operator_contract::timing::STALE_READS;
use valkey_topology::NodeView;

use crate::context::Context;

/// By then the pod has left the Service, and most nodes know.
const FIRST: Duration = STALE_READS.saturating_add(Duration::from_secs(3));

#[derive(Default)]
pub struct StaleReads {
    /// Absent while the server is not stale.
    next: Option<Duration>,
}

impl StaleReads {
    /// Says whether to disconnect the clients now.
    pub fn observe(&mut self, context: &Context, view: &NodeView) -> bool {
        let config = &context.config;
        // A primary pings only a fenced replica every second. The Service leads to a copy of an outside primary regardless.
        let is_stale = view.info.upstream.is_some_and(|link| {
            !link.linked || Duration::from_secs(link.silent_seconds) > STALE_READS
        }) && config.node.replication_mode
            && !config.follows_source(view)
            && !context.hears_stalled_primary();
        let now = context.now.elapsed;
        let silence = Duration::from_secs(
            view.info.upstream.filter(|link| link.linked).map_or(0, |link| link.silent_seconds),
        );
        self.next = is_stale.then(|| self.next.unwrap_or(now + FIRST.saturating_sub(silence)));
        let is_due = self.next.is_some_and(|due| context.has_come(due));
        if is_due {
            self.next = Some(now + STALE_READS);
        }
        is_due
    }
}
