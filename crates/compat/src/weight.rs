//! Whether something that is not understood can be left out.

/// Parts of names, by what leaving such a field out would cost.
const WORDS: &[(&str, &str)] = &[
    (
        "security",
        "tls ssl cert auth acl user pass secret secur external token credential encrypt protect privileg \
         networkpolic allow deny firewall whitelist blacklist rbac runas root readonly capabilit seccomp selinux apparmor",
    ),
    (
        "data",
        "persist storage volume claim pvc disk backup snapshot appendonly aof rdb save config fsync durab",
    ),
    ("memory", "memory evict limit resource"),
    (
        "redundancy",
        "replica redundan shard master primar slave failover quorum availab disruption pdb copies .ha.",
    ),
    (
        "placement",
        "affinity spread topology zone node placement schedul toleration selector priority runtimeclass rack taint region dedicated",
    ),
];

/// What a field's path seems to concern, if that must not be lost.
pub fn concern(path: &str) -> Option<&'static str> {
    let text = path.to_lowercase() + ".";
    let is_mentioned = |words: &str| words.split_whitespace().any(|word| text.contains(word));
    WORDS.iter().find(|(_, words)| is_mentioned(words)).map(|(concern, _)| *concern)
}
