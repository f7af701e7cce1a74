//! The settings through which the agent stops and allows writes.

use valkey_operator_contract::Settings;
use valkey_topology::guard::{FENCE_LAG, Probation};

/// Each setting's names, and Valkey's default.
pub const SETTINGS: [([&str; 2], &str); 3] = [
    (["min-replicas-to-write", "min-slaves-to-write"], "0"),
    (["min-replicas-max-lag", "min-slaves-max-lag"], "10"),
    (["repl-ping-replica-period", "repl-ping-slave-period"], "10"),
];

pub type Values = [(&'static str, String); 3];

/// `fenced` says that this is a lone shard with replicas. Otherwise the user's values hold.
pub fn values(settings: &Settings, probation: Probation, fenced: bool, granted: bool) -> Values {
    let mut values = SETTINGS
        .map(|(names, default)| (names[0], settings.get(&names).unwrap_or(default).to_owned()));
    let [(_, replicas), (_, lag), (_, period)] = &mut values;
    if fenced {
        (*replicas, *lag, *period) =
            (u8::from(!granted).to_string(), FENCE_LAG.as_secs().to_string(), "1".to_owned());
    }
    if probation != Probation::Over {
        // An impossible number stops writes altogether.
        (*replicas, *lag) = ("1000".to_owned(), FENCE_LAG.as_secs().to_string());
    }
    values
}
