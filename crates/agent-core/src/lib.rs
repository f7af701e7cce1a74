//! Every decision of the agent in a Valkey pod, as one state machine with no I/O and no clock.
//!
//! A driver gives [`Agent::handle`] each [`Event`], and carries out the [`Effect`]s that it returns, in
//! order. The real agent and the simulator are both such drivers. `docs/internals/failover.md` explains the rules.
//!
//! This crate is public only for the other crates of valkey-operator, and may change in any release.

mod agent;
mod commands;
mod config;
mod context;
mod data_files;
mod effect;
mod event;
#[cfg(test)]
mod fixtures;
pub mod fork_guard;
mod forwarding;
mod known_primary;
mod linger;
mod monitor;
pub mod outside_primary;
mod peers;
mod persisted;
mod shutdown;
mod siblings;
mod skipped_load;
mod start;
pub mod stuck_clients;

pub use agent::Agent;
pub use config::{Config, Now, Values, yes_or_no};
pub use data_files::{DataFiles, FileKind};
pub use effect::{Effect, HandOver, Promotion, Request, ServerStart};
pub use event::{Damage, Event, Exit, PromotionOutcome, Reply, Volume};
pub use forwarding::Route;
pub use monitor::{FENCE_CLOSED, FENCE_OPEN, RESTRICTED_SETTINGS};
pub use peers::{PeerReply, Survey, Target};
pub use persisted::{Aof, PersistedState};
pub use siblings::{Address, SiblingReply, SiblingSurvey};
pub use skipped_load::LARGE_AOF_BYTES;
pub use start::Start;
