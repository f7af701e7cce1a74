//! The rules that one node follows by itself, so that they hold with no operator.

mod accession;
mod admission;
mod candidacy;
mod fence;
mod probation;
mod readiness;
mod start;

pub use accession::{Accession, AccessionWatch};
pub use admission::Admission;
pub use candidacy::Candidacy;
pub use fence::{FENCE_LAG, GRANT, replica_buffer};
pub use probation::Probation;
pub use readiness::{NotReady, readiness};
pub use start::{Disk, Hold, Peer, Start, StartFacts, decide_start, heir};
