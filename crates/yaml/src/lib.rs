//! Reads and writes manifests as kubectl does.

mod read;
mod write;

pub use read::objects;
pub use write::documents;
