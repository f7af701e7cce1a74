//! Tells the operator of each time that the server becomes primary.

use valkey_operator_contract::{PromotionKind, Tenure};
use valkey_topology::NodeView;

use super::promotion_kind::PromotionTracker;
use crate::context::Context;
use crate::effect::Effect;
use crate::persisted::PersistedState;

pub struct Tenures {
    tracker: PromotionTracker,
    count: u32,
    /// The replication ID that the files were written under, if that was its own.
    on_disk: Option<String>,
}

impl Tenures {
    pub fn new(at_start: PromotionKind, persisted: &PersistedState) -> Self {
        let on_disk = persisted
            .position
            .as_ref()
            .filter(|_| !persisted.was_replica)
            .map(|position| position.replication_id.clone());
        Self { tracker: PromotionTracker::new(at_start), count: 0, on_disk }
    }

    pub fn observe_loading(&mut self, view: &NodeView) {
        self.tracker.note_look(view);
    }

    /// A server that `is_replaced` still claims its slots, but is not primary.
    pub fn observe(&mut self, context: &mut Context, view: &NodeView, is_replaced: bool) {
        context.status.tenure.take_if(|_| !view.owns_slots());
        let Some(promotion) = (!is_replaced).then(|| self.tracker.observe(view)).flatten() else {
            return;
        };
        tracing::info!(?promotion, "this node is primary");
        if !std::mem::replace(&mut context.was_primary, true) {
            context.emit(Effect::MarkWasPrimary);
        }
        self.count += 1;
        let continues = match promotion {
            PromotionKind::CleanRestart | PromotionKind::CrashRestart => self.on_disk.clone(),
            _ => Some(view.info.previous_replication_id.clone()),
        };
        let id = format!("{:.8}-{}", view.info.run_id, self.count);
        context.status.tenure = Some(Tenure { id, promotion, continues });
    }
}
