//! The settings through which the agent stops and allows writes, reads and elections.

use valkey_operator_contract::Settings;
use valkey_operator_contract::timing::MAX_REPLICA_LAG;

use crate::config::Values;

const MIN_REPLICAS: &str = "min-replicas-to-write";
const MAX_LAG: &str = "min-replicas-max-lag";
const PING_PERIOD: &str = "repl-ping-replica-period";
const STALE_READS: &str = "replica-serve-stale-data";
const NO_FAILOVER: &str = "cluster-replica-no-failover";

/// Each setting's names, and Valkey's default.
pub const RESTRICTED_SETTINGS: [([&str; 2], &str); 5] = [
    ([MIN_REPLICAS, "min-slaves-to-write"], "0"),
    ([MAX_LAG, "min-slaves-max-lag"], "10"),
    ([PING_PERIOD, "repl-ping-slave-period"], "10"),
    ([STALE_READS, "slave-serve-stale-data"], "yes"),
    ([NO_FAILOVER, "cluster-slave-no-failover"], "no"),
];

/// With a lag of 0, Valkey demands no replica. The number of replicas is left to the other restrictions.
pub const FENCE_OPEN: (&str, u64) = (MAX_LAG, 0);
pub const FENCE_CLOSED: (&str, u64) = (MAX_LAG, MAX_REPLICA_LAG.as_secs());

/// Demanding this many stops writes altogether.
const TOO_MANY_REPLICAS: &str = "1000";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restrictions {
    /// In a single shard with replicas: whether a write needs one of them or a write lease.
    pub fence: Option<bool>,
    pub blocks_writes: bool,
    pub blocks_stale_reads: bool,
    pub blocks_elections: bool,
}

impl Restrictions {
    pub fn may_open_fence(self) -> bool {
        self.fence == Some(true) && !self.blocks_writes
    }

    /// Where none applies, the user's values hold.
    pub fn values(self, settings: &Settings) -> Values {
        let usual = |(names, default): ([&'static str; 2], &str)| {
            (names[0], settings.get(&names).unwrap_or(default).to_owned())
        };
        let mut values = Values::from(RESTRICTED_SETTINGS.map(usual));
        let mut set = |name, value: &str| values.insert(name, value.to_owned());
        let lag = MAX_REPLICA_LAG.as_secs().to_string();
        if let Some(needs_replica) = self.fence {
            set(MIN_REPLICAS, if needs_replica { "1" } else { "0" });
            set(MAX_LAG, &lag);
            set(PING_PERIOD, "1");
        }
        if self.blocks_writes {
            set(MIN_REPLICAS, TOO_MANY_REPLICAS);
            set(MAX_LAG, &lag);
        }
        if self.blocks_stale_reads {
            set(STALE_READS, "no");
        }
        if self.blocks_elections {
            set(NO_FAILOVER, "yes");
        }
        values
    }
}
