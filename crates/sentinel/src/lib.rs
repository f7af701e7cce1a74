//! The part of Sentinel's protocol that clients find a primary with, with no I/O. It changes no roles.
//!
//! A driver keeps a [`Session`] for each connection. It passes on what the client sends and each change
//! of the [`Group`], and writes what comes back.
//!
//! This crate is public only for the other crates of valkey-operator, and may change in any release.

mod discovery;
mod group;
mod logins;
mod reply;
mod request;
mod session;
mod subscriptions;

pub use group::Group;
pub use logins::Logins;
pub use request::LARGEST_REQUEST;
pub use session::Session;
