//! Reads and writes manifests as kubectl does.
//!
//! This crate is public only for the other crates of valkey-operator. Its Rust API may change in any release.

mod read;
mod write;

pub use read::objects;
pub use write::documents;
