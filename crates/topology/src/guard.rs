//! The rules that one node follows by itself, so that they hold with no operator.

mod admission;
mod candidacy;
mod fence;
mod probation;
mod promotion;
mod readiness;
mod start;

pub use admission::Admission;
pub use candidacy::Candidacy;
pub use fence::{FENCE_LAG, WRITE_LEASE, replica_buffer};
pub use probation::Probation;
pub use promotion::{PromotionKind, PromotionTracker};
pub use readiness::{NotReady, readiness};
pub use start::{DataState, Hold, Peer, Start, StartFacts, candidate, decide_start};
