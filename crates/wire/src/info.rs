use std::str::FromStr;

use valkey_topology::{Position, Version};

/// A reply to `INFO`, from any version of Valkey or Redis.
pub struct Info(pub String);

impl Info {
    pub fn field<T: FromStr>(&self, name: &str) -> Option<T> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.parse().ok()
    }

    /// Absent for Redis.
    pub fn valkey_version(&self) -> Option<Version> {
        self.field("valkey_version")
    }

    pub fn is_cluster(&self) -> bool {
        self.field("cluster_enabled") == Some(1)
    }

    pub fn is_primary(&self) -> bool {
        self.field::<String>("role").is_some_and(|role| role != "slave" && role != "replica")
    }

    pub fn position(&self) -> Position {
        Position {
            replication_id: self.field("master_replid").unwrap_or_default(),
            offset: self.field("master_repl_offset").unwrap_or_default(),
        }
    }

    /// Where the history that the present one continues came to its end.
    pub fn previous_position(&self) -> Option<Position> {
        let next_byte: u64 = self.field("second_repl_offset")?;
        Some(Position {
            replication_id: self.field("master_replid2")?,
            offset: next_byte.checked_sub(1)?,
        })
    }

    /// Whether the server has had every write up to there.
    pub fn has_reached(&self, position: &Position) -> bool {
        self.position().has_reached(position)
            || self.previous_position().is_some_and(|previous| previous.has_reached(position))
    }

    /// The number of each that has keys, and how many.
    pub fn databases(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.lines().filter_map(|line| {
            let (number, counts) = line.strip_prefix("db")?.split_once(":keys=")?;
            Some((number.parse().ok()?, counts.split(',').next()?.parse().ok()?))
        })
    }

    /// The same, without the keys that have a time to live.
    pub fn lasting_keys(&self) -> impl Iterator<Item = (u64, u64)> {
        self.databases().map(|(number, keys)| {
            let counts = self.field::<String>(&format!("db{number}")).unwrap_or_default();
            let volatile =
                counts.split(',').find_map(|count| count.strip_prefix("expires=")?.parse().ok());
            (number, keys.saturating_sub(volatile.unwrap_or(0)))
        })
    }

    pub fn keys(&self) -> u64 {
        self.databases().map(|(_, keys)| keys).sum()
    }
}
