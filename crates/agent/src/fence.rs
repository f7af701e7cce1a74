//! The settings through which the agent stops and allows writes, reads and elections.

use valkey_operator_contract::{NodeConfig, Settings};
use valkey_topology::guard::{Candidacy, FENCE_LAG, Probation};

/// Each setting's names, and Valkey's default.
pub const SETTINGS: [([&str; 2], &str); 5] = [
    (["min-replicas-to-write", "min-slaves-to-write"], "0"),
    (["min-replicas-max-lag", "min-slaves-max-lag"], "10"),
    (["repl-ping-replica-period", "repl-ping-slave-period"], "10"),
    (["replica-serve-stale-data", "slave-serve-stale-data"], "yes"),
    (["cluster-replica-no-failover", "cluster-slave-no-failover"], "no"),
];

/// Demanding this many stops writes altogether.
const TOO_MANY_REPLICAS: &str = "1000";

pub type Values = [(&'static str, String); 5];

/// What the values depend on, besides the files.
#[derive(Clone, Copy)]
pub struct Standing {
    pub probation: Probation,
    pub candidacy: Candidacy,
    pub in_single_shard: bool,
    pub granted: bool,
    pub serves_replicas: bool,
}

/// Where no rule applies, the user's values hold.
pub fn values(settings: &Settings, config: &NodeConfig, standing: Standing) -> Values {
    let mut values = SETTINGS
        .map(|(names, default)| (names[0], settings.get(&names).unwrap_or(default).to_owned()));
    let [(_, replicas), (_, lag), (_, period), (_, stale_reads), (_, no_failover)] = &mut values;
    if standing.in_single_shard && config.members > 1 {
        let is_open = standing.granted || config.unfenced;
        (*replicas, *lag, *period) =
            (u8::from(!is_open).to_string(), FENCE_LAG.as_secs().to_string(), "1".to_owned());
    }
    if standing.probation != Probation::Over {
        (*replicas, *lag) = (TOO_MANY_REPLICAS.to_owned(), FENCE_LAG.as_secs().to_string());
    }
    if config.replication_mode && !standing.serves_replicas {
        // The Service still leads to a primary that has restarted, and it must not say that keys are missing.
        *stale_reads = "no".to_owned();
    }
    if !config.replication_mode && standing.candidacy == Candidacy::Barred {
        *no_failover = "yes".to_owned();
    }
    values
}
