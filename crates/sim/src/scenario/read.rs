//! Reads a scenario file, and refuses one that would not do what it says.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use valkey_operator_api::Mode;

use super::{Cluster, Scenario, Strike};
use crate::{Fault, Millis};

const SHARDS: RangeInclusive<u64> = 1..=8;
const REPLICAS: RangeInclusive<u64> = 0..=3;
const TIME: RangeInclusive<Millis> = 1..=600_000;

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(path)?);
        read().with_context(|| format!("cannot use the scenario {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let scenario: Self = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
        let Cluster { mode, shards, replicas, valkey, .. } = scenario.cluster;
        within("shards", shards.into(), if mode == Mode::Cluster { SHARDS } else { 1..=1 })?;
        within("replicas", replicas.into(), REPLICAS)?;
        within("valkey", valkey.into(), 8..=9)?;
        within("stormEnds", scenario.storm_ends, TIME)?;
        let mut earliest = 0;
        for &Strike { at, fault, value, .. } in &scenario.faults {
            within(
                &format!("the time of {fault:?}"),
                at,
                earliest..=scenario.storm_ends.saturating_sub(crate::TICK),
            )?;
            let values = match (fault, fault.values()) {
                (Fault::SetShards, _) => SHARDS,
                (Fault::SetReplicas, _) => REPLICAS,
                (Fault::SlowGossip, _) => 0..=100,
                (Fault::SlowProxy, _) => 0..=10,
                (_, Some(usual)) if usual.start == 0 => 0..=u8::MAX.into(),
                (_, Some(_)) => TIME,
                (_, None) => 0..=0,
            };
            within(&format!("the value of {fault:?}"), value, values)?;
            earliest = at;
        }
        Ok(scenario)
    }
}

fn within(what: &str, value: u64, range: RangeInclusive<u64>) -> Result<()> {
    ensure!(
        range.contains(&value),
        "{what} is {value}, and must be from {} to {}",
        range.start(),
        range.end()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_scenario_is_read_from_its_own_text() {
        for scenario in (0..200).map(Scenario::random) {
            let text = scenario.to_string();
            let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            assert_eq!(Scenario::parse(&saved_on_windows).unwrap().to_string(), text);
        }
    }

    #[test]
    fn one_that_would_not_do_what_it_says_is_refused() {
        let sound = "cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}\nstormEnds: 9000\n\
                     faults: [{at: 2000, fault: StallServer, value: 700}, {at: 3000, fault: SetShards, value: 4}]";
        Scenario::parse(sound).unwrap();
        for (old, new, cause) in [
            ("shards: 3", "shards: 0", "shards is 0"),
            ("mode: Cluster", "mode: Replication", "shards is 3, and must be from 1 to 1"),
            ("replicas: 1", "replicas: 255", "replicas is 255"),
            ("valkey: 9", "valkey: 7", "valkey is 7"),
            ("at: 3000", "at: 9000", "the time of SetShards is 9000"),
            ("at: 3000", "at: 1000", "must be from 2000 to"),
            (", value: 700", "", "the value of StallServer is 0"),
            ("value: 4", "value: 256", "the value of SetShards is 256"),
        ] {
            let error = Scenario::parse(&sound.replace(old, new)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
