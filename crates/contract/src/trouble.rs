//! What an agent reports of a server that stalls, is killed or runs short of something.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// A server whose process lives, and which does not answer its agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stall {
    /// Whether it has said that it is running a script.
    pub is_script: bool,
    /// Whether it has outlasted the stall timeout, and is spared because no other copy answers.
    pub is_only_copy: bool,
    /// Where its primary was when it last answered.
    pub follows: Option<IpAddr>,
}

/// The last time that a process in the server's container was killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kill {
    pub cause: KillCause,
    pub unix_seconds: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KillCause {
    /// By its agent, like the next.
    Script,
    Stall,
    /// By the kernel.
    OutOfMemory,
    #[serde(other)]
    Unknown,
}

/// What an agent has lately done to keep a fork within the memory limit. The later is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MemoryPressure {
    WritesPaused,
    ForkKilled,
    #[serde(other)]
    Unknown,
}
