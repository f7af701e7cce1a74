//! A cluster and its faults. They are fixed before the run, so no change to a plan moves them.

mod read;
mod shrink;

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use valkey_operator_api::Mode;

use crate::faults::{CHANGES, Fault, PLANNED, UNPLANNED};
use crate::{Harm, KnownLimit, Millis, TICK};

const STORM: Range<Millis> = 10_000..90_000;

/// It prints as the YAML that it is read from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    pub cluster: Cluster,
    /// Decides start times, addresses, node IDs and jitter.
    #[serde(default)]
    pub seed: u64,
    /// Whether, in the storm, watches lag, reads are torn, requests are late or lost, and the operator crashes.
    #[serde(default)]
    pub jitter: bool,
    /// When every fault is mended. Like the faults' times, it counts from when the cluster first serves.
    pub storm_ends: Millis,
    pub faults: Vec<Strike>,
    /// What the scenario is known to run into.
    pub known_limit: Option<KnownLimit>,
    pub at_most: Option<Harm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub mode: Mode,
    pub shards: u16,
    pub replicas: u8,
    /// The major version.
    pub valkey: u32,
    pub volumes: bool,
    /// In Replication mode.
    #[serde(default)]
    pub sentinel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Strike {
    pub at: Millis,
    pub fault: Fault,
    /// Counted round the shards that have pods.
    #[serde(default)]
    pub shard: u16,
    #[serde(default)]
    pub pod: Place,
    /// A duration or a count, for the faults that [have one](Fault::values).
    #[serde(default)]
    pub value: u64,
}

/// A pod, by its role at the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Place {
    #[default]
    Primary,
    /// The one with the lowest ordinal.
    Replica,
    LastReplica,
}

impl Scenario {
    pub fn random(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mode = if seed % 3 == 2 { Mode::Replication } else { Mode::Cluster };
        let cluster = Cluster {
            mode,
            shards: if mode == Mode::Cluster {
                [1, 1, 2, 2, 3, 3, 4, 5][rng.usize(..8)]
            } else {
                1
            },
            replicas: [0, 1, 1, 1, 1, 2, 2][rng.usize(..7)],
            valkey: rng.u32(8..=9),
            volumes: rng.bool(),
            sentinel: mode == Mode::Replication && seed % 2 == 1,
        };
        let changes = if rng.u8(..100) < 60 { CHANGES } else { &[] };
        let unplanned = if rng.u8(..100) < 80 { UNPLANNED } else { &[] };
        let kinds = [PLANNED, changes, unplanned].concat();
        let (storm_ends, percent) = (rng.u64(STORM) / TICK * TICK, rng.u8(1..8));
        let strike = |at| {
            (rng.u8(..100) < percent).then(|| {
                let fault = kinds[rng.usize(..kinds.len())];
                let pod = [Place::Primary, Place::Primary, Place::Replica, Place::LastReplica]
                    [rng.usize(..4)];
                let value = fault.values().map_or(0, |values| rng.u64(values));
                Strike { at, fault, shard: rng.u16(..60), pod, value }
            })
        };
        let faults = (3000..storm_ends).step_by(TICK as usize).filter_map(strike).collect();
        Self { cluster, seed, jitter: true, storm_ends, faults, known_limit: None, at_most: None }
    }

    /// Such work must lose no acknowledged write.
    pub fn has_only_planned_work(&self) -> bool {
        !self.faults.iter().any(|strike| UNPLANNED.contains(&strike.fault))
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cluster { mode, shards, replicas, valkey, volumes, sentinel } = self.cluster;
        let sentinel = if sentinel { ", sentinel: true" } else { "" };
        writeln!(
            f,
            "cluster: {{mode: {mode:?}, shards: {shards}, replicas: {replicas}, valkey: {valkey}, volumes: {volumes}{sentinel}}}"
        )?;
        writeln!(
            f,
            "seed: {}\njitter: {}\nstormEnds: {}",
            self.seed, self.jitter, self.storm_ends
        )?;
        self.known_limit.iter().try_for_each(|limit| writeln!(f, "knownLimit: {limit:?}"))?;
        if let Some(Harm { pause, errors, lost, promotions }) = self.at_most {
            writeln!(
                f,
                "atMost: {{pause: {pause}, errors: {errors}, lost: {lost}, promotions: {promotions}}}"
            )?;
        }
        writeln!(f, "faults:{}", if self.faults.is_empty() { " []" } else { "" })?;
        for Strike { at, fault, shard, pod, value } in &self.faults {
            write!(f, "- {{at: {at}, fault: {fault:?}")?;
            if fault.has_target() {
                write!(f, ", shard: {shard}, pod: {pod:?}")?;
            }
            fault.values().iter().try_for_each(|_| write!(f, ", value: {value}"))?;
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}
