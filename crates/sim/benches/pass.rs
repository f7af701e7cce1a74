//! How the pure part of a pass over a settled cluster grows with its shards.

use std::hint::black_box;
use std::time::{Duration, Instant};

use valkey_operator_api::Mode;
use valkey_operator_reconcile::pass::{Depth, abridge};
use valkey_operator_reconcile::snapshot::Server;
use valkey_operator_reconcile::{Facts, pipeline, status};
use valkey_operator_sim::settled_snapshot;
use valkey_topology::NodeEntry;

const RUNS: usize = 21;

fn main() {
    for shards in [3, 10, 30, 100] {
        let (snapshot, stages) = (
            settled_snapshot(Mode::Cluster, shards).expect("the model forms a cluster"),
            pipeline(),
        );
        let mut snapshot = snapshot;
        let count = snapshot.members().count();
        let members = snapshot.shards.iter_mut().flat_map(|shard| &mut shard.members);
        for (position, member) in members.enumerate() {
            if let Server::Up(view) = &mut member.server
                && Depth::samples(count)
                && Depth::Sample(0).may_abridge(position, count)
            {
                (**view, member.is_abridged) = (abridge(view), true);
            }
        }
        assert!(stages.plan(&Facts::new(snapshot.clone())).is_settled());
        let time = |_| {
            let copy = snapshot.clone();
            let began = Instant::now();
            let facts = Facts::new(copy);
            black_box(status(&facts, &stages.plan(&facts), &[]));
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
