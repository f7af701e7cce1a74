//! A bare, blocking connection, for what fred cannot do: stream a snapshot, and send millions of commands cheaply.

mod connection;
mod info;
mod load;
mod needs;
mod reply;
mod transfer;

pub use connection::{Connection, TIMEOUT, Tls};
pub use info::Info;
pub use load::{Existing, Load, Tally};
pub use needs::Needs;
pub use reply::{Rejection, Reply};

/// A command's name and arguments.
pub type Words = Vec<Vec<u8>>;

/// The arguments can be any mix of text and bytes.
#[macro_export]
macro_rules! words {
    ($($word:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$word)),*] };
}

pub const DOES_NOT_FIT: &str =
    "the data does not fit in maxmemory: raise the memory limit, or spec.shards in Cluster mode";
