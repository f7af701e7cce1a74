use std::fmt;

use serde::{Deserialize, Serialize};

/// A place in a cluster. Pods and node IDs come and go in it, and it says nothing about roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId {
    pub shard: u16,
    pub ordinal: u8,
}

impl MemberId {
    /// The most members that a shard can have: a primary, five replicas and a spare.
    pub const ORDINALS: u8 = 7;

    pub fn pod_name(self, cluster: &str) -> String {
        format!("{cluster}-{}-{}", self.shard, self.ordinal)
    }

    pub fn from_pod_name(cluster: &str, pod: &str) -> Option<Self> {
        let (shard, ordinal) = pod.strip_prefix(cluster)?.strip_prefix('-')?.split_once('-')?;
        Some(Self { shard: shard.parse().ok()?, ordinal: ordinal.parse().ok()? })
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "member {}-{}", self.shard, self.ordinal)
    }
}

/// Which pod a server runs in.
///
/// Addresses are reused and a cluster's pods share one certificate, so neither tells who answered.
/// The agent puts this in the config file's name, which `INFO server` reveals.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodIdentity {
    pub name: String,
    pub uid: String,
}

impl PodIdentity {
    pub fn config_file_name(&self) -> String {
        format!("{}.{}.conf", self.name, self.uid)
    }

    pub fn from_config_file(path: &str) -> Option<Self> {
        let (name, uid) = path.rsplit('/').next()?.strip_suffix(".conf")?.split_once('.')?;
        Some(Self { name: name.to_owned(), uid: uid.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_of_a_cluster_whose_name_extends_ours_are_not_members() {
        assert_eq!(
            MemberId::from_pod_name("a", "a-12-1"),
            Some(MemberId { shard: 12, ordinal: 1 })
        );
        assert_eq!(MemberId::from_pod_name("a", "a-1-0-0"), None);
        assert_eq!(MemberId::from_pod_name("a", "ab-1-0"), None);
    }

    #[test]
    fn the_config_path_carries_the_identity() {
        let pod = PodIdentity { name: "orders-0-1".into(), uid: "0f-1e".into() };
        assert_eq!(
            PodIdentity::from_config_file(&format!("/run/valkey/{}", pod.config_file_name())),
            Some(pod)
        );
        assert_eq!(PodIdentity::from_config_file("/etc/valkey.conf"), None);
    }
}
