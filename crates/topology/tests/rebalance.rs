#![cfg(test)]

use proptest::prelude::*;
use valkey_topology::SlotSet;
use valkey_topology::planner::{NoWeight, Share, rebalance};

fn apply(shares: &mut [Share<usize>]) -> usize {
    let moves = rebalance(shares).unwrap();
    for step in &moves {
        assert!(
            !step.slots.is_empty() && step.slots.difference(&shares[step.from].slots).is_empty()
        );
        assert!(moves.iter().all(|other| other.to != step.from), "{} gives and takes", step.from);
        shares[step.from].slots = shares[step.from].slots.difference(&step.slots);
        shares[step.to].slots = shares[step.to].slots.union(&step.slots);
    }
    moves.iter().map(|step| step.slots.len()).sum()
}

/// The number of ranges in the cluster after each change in the number of shards.
fn ranges_along(counts: &[usize]) -> Vec<usize> {
    let first = |id| SlotSet::share(id as u16, counts[0] as u16);
    let mut shares: Vec<_> = (0..64).map(|id| Share { id, slots: first(id), weight: 0 }).collect();
    let resize = |count: &usize| {
        shares.iter_mut().for_each(|share| share.weight = u32::from(share.id < *count));
        apply(&mut shares);
        shares.iter().map(|share| share.slots.ranges().count()).sum()
    };
    counts.iter().map(resize).collect()
}

#[test]
fn growing_and_shrinking_again_leaves_about_one_range_a_shard() {
    // The odd slot of 16384 ends up with another shard than it began with.
    assert_eq!(ranges_along(&[3, 4, 3]), [3, 6, 4]);
    assert_eq!(ranges_along(&[2, 4, 2]), [2, 4, 2]);
}

#[test]
fn ranges_stay_few_on_a_long_walk() {
    for seed in 1..=8u64 {
        let (mut state, mut count) = (seed, 8usize);
        let step = |_| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            count = (count + (state >> 33) as usize % 7).saturating_sub(3).clamp(3, 20);
            count
        };
        let ranges = ranges_along(&(0..2000).map(step).collect::<Vec<_>>());
        let most = ranges.into_iter().max().unwrap();
        assert!(most <= 20 * 8, "seed {seed}: {most} ranges for at most 20 shards");
    }
}

fn weights() -> impl Strategy<Value = u32> {
    prop_oneof![4 => 0..4u32, 1 => any::<u32>(), 1 => Just(u32::MAX)]
}

/// Every slot has one owner, and some weight is above 0.
fn clusters() -> impl Strategy<Value = Vec<Share<usize>>> {
    let cuts = prop::collection::btree_map(1..16384u16, 0..7usize, 0..20);
    (prop::collection::vec(weights(), 1..8), cuts)
        .prop_filter("no weight", |(weights, _)| weights.iter().any(|weight| *weight > 0))
        .prop_map(|(weights, cuts)| {
            let share = |(id, weight)| Share { id, slots: SlotSet::default(), weight };
            let mut shares: Vec<_> = weights.into_iter().enumerate().map(share).collect();
            let mut start = 0;
            for (end, owner) in cuts.into_iter().chain([(16384, 0)]) {
                let owner = owner % shares.len();
                let run = format!("{start}-{}", end - 1).parse().unwrap();
                (shares[owner].slots, start) = (shares[owner].slots.union(&run), end);
            }
            shares
        })
}

/// Each shard's exact worth, rounded down and up.
fn bounds(shares: &[Share<usize>]) -> Vec<(usize, usize)> {
    let total: u64 = shares.iter().map(|share| u64::from(share.weight)).sum();
    let exact = shares.iter().map(|share| 16384 * u64::from(share.weight));
    exact.map(|exact| ((exact / total) as usize, exact.div_ceil(total) as usize)).collect()
}

/// Tries every way to round.
fn fewest_moves(shares: &[Share<usize>]) -> usize {
    let bounds = bounds(shares);
    let sizes = |up: usize| {
        bounds.iter().enumerate().map(move |(id, (low, high))| *[low, high][up >> id & 1])
    };
    let given = |up| {
        sizes(up).zip(shares).map(|(size, share)| share.slots.len().saturating_sub(size)).sum()
    };
    (0..1 << shares.len()).filter(|up| sizes(*up).sum::<usize>() == 16384).map(given).min().unwrap()
}

proptest! {
    #[test]
    fn the_fewest_slots_move_and_then_none(mut shares in clusters()) {
        let fewest = fewest_moves(&shares);
        prop_assert_eq!(apply(&mut shares), fewest);
        for (share, (low, high)) in shares.iter().zip(bounds(&shares)) {
            prop_assert!((low..=high).contains(&share.slots.len()));
        }
        prop_assert_eq!(shares.iter().map(|share| &share.slots).collect::<SlotSet>(), SlotSet::all());
        prop_assert_eq!(apply(&mut shares), 0);
    }

    #[test]
    fn overlapping_and_empty_sets_give_only_what_they_have(
        shards in prop::collection::vec((0..5u16, 0..5u16, any::<bool>(), weights()), 0..8),
    ) {
        let share = |(id, (index, count, inverted, weight))| {
            let slots = SlotSet::share(index, count);
            Share { id, slots: if inverted { slots.complement() } else { slots }, weight }
        };
        let mut shares: Vec<_> = shards.into_iter().enumerate().map(share).collect();
        if shares.iter().all(|share| share.weight == 0) && shares.iter().any(|share| !share.slots.is_empty()) {
            prop_assert_eq!(rebalance(&shares), Err(NoWeight));
        } else {
            apply(&mut shares);
            prop_assert!(shares.iter().all(|share| share.weight > 0 || share.slots.is_empty()));
        }
    }
}
