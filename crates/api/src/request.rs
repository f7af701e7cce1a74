use serde::{Deserialize, Serialize};

/// A one-off request, made by annotating the resource. The operator removes the annotation once it
/// has carried the request out or refused it, and says which in an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Request {
    /// Make the named pod its shard's primary, losing nothing.
    Switchover,
    /// Throw away the named pod and its volume, and copy the shard to it again.
    Rebuild,
    /// For the numbered shard, stop waiting for members that may hold a better copy.
    AcceptLoss,
    /// Replace the named pod, or `all` pods in turn, losing nothing.
    Restart,
    /// Replace the generated password of the named user, the `_internal` passwords, or the `_authority`.
    Rotate,
    /// Compare a copy with its source, once that takes no more writes: every key, or only the lag if the value begins with `lag`.
    Compare,
    /// Restore the newest backup into a scratch server.
    Drill,
}

impl Request {
    pub const ALL: &[Self] = &[
        Self::Switchover,
        Self::Rebuild,
        Self::AcceptLoss,
        Self::Restart,
        Self::Rotate,
        Self::Compare,
        Self::Drill,
    ];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Switchover => "valkey-operator.rs/switchover",
            Self::Rebuild => "valkey-operator.rs/rebuild",
            Self::AcceptLoss => "valkey-operator.rs/accept-loss",
            Self::Restart => "valkey-operator.rs/restart",
            Self::Rotate => "valkey-operator.rs/rotate",
            Self::Compare => "valkey-operator.rs/compare",
            Self::Drill => "valkey-operator.rs/drill",
        }
    }
}
