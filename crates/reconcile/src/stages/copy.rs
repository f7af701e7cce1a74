//! The copier, which follows the sources that replication cannot, and the comparison before a cut-over.

pub mod compare;
pub mod lifecycle;
mod supervision;
