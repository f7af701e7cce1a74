//! Makes a failing scenario as small as it can be while it fails in the same way.

use super::Scenario;

/// A smaller scenario often fails only with other start times and addresses.
const OTHER_SEEDS: u64 = 3;

impl Scenario {
    #[must_use]
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        let failing = |smaller: Self| {
            let seeds = [smaller.seed].into_iter().chain(0..OTHER_SEEDS);
            seeds.map(|seed| Self { seed, ..smaller.clone() }).find(&fails)
        };
        while let Some(smaller) = self.smaller().into_iter().find_map(failing) {
            self = smaller;
        }
        self
    }

    fn smaller(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |change: &dyn Fn(&mut Self)| {
            let mut changed = self.clone();
            change(&mut changed);
            all.extend((changed != *self).then_some(changed));
        };
        add(&|it| it.jitter = false);
        add(&|it| it.faults.truncate(it.faults.len() / 2));
        add(&|it| drop(it.faults.drain(..it.faults.len() / 2)));
        for index in (0..self.faults.len()).rev() {
            add(&|it| _ = it.faults.remove(index));
        }
        add(&|it| it.cluster.shards = (it.cluster.shards - 1).max(1));
        add(&|it| it.cluster.replicas = it.cluster.replicas.min(1));
        for index in 0..self.faults.len() {
            add(&|it| it.faults[index].shard %= it.cluster.shards);
        }
        all
    }
}
