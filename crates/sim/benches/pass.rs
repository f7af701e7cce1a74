//! How the pure part of a pass over a settled cluster grows with its shards.

use std::hint::black_box;
use std::time::{Duration, Instant};

use valkey_operator_reconcile::{pipeline, status};
use valkey_operator_sim::settled_snapshot;
use valkey_topology::NodeEntry;

const RUNS: usize = 21;

fn main() {
    for shards in [3, 10, 30, 100] {
        let (mut snapshot, stages) =
            (settled_snapshot(shards).expect("the model forms a cluster"), pipeline());
        let time = |_| {
            let began = Instant::now();
            snapshot.remember();
            black_box(status(&snapshot, &stages.plan(&snapshot), &[]));
            began.elapsed()
        };
        let mut times: Vec<Duration> = (0..RUNS).map(time).collect();
        times.sort();
        let lines: usize = snapshot.views().map(|view| view.nodes.all().count()).sum();
        println!(
            "{shards:>3} shards: {:>9.2?} for {lines} lines of CLUSTER NODES, which take {} KiB",
            times[RUNS / 2],
            (lines * size_of::<NodeEntry>()) >> 10
        );
    }
}
