#![cfg(test)]

use proptest::prelude::*;
use valkey_topology::planner::spread;

type Place = (u8, u8);

/// The pairs of primaries that share a zone, and that share a host.
fn crowding(places: &[Place]) -> (usize, usize) {
    let pairs = || (0..places.len()).flat_map(|b| (0..b).map(move |a| (places[a], places[b])));
    (pairs().filter(|(a, b)| a.0 == b.0).count(), pairs().filter(|(a, b)| a == b).count())
}

fn least_crowding(shards: &[Vec<Place>], chosen: &[Place]) -> (usize, usize) {
    let Some((members, rest)) = shards.split_first() else { return crowding(chosen) };
    let with = |place: &Place| least_crowding(rest, &[chosen, &[*place]].concat());
    members.iter().map(with).min().unwrap_or_else(|| least_crowding(rest, chosen))
}

#[test]
fn an_earlier_shard_leaves_a_zone_for_one_that_has_no_choice() {
    assert_eq!(spread(&[vec![("east", 1), ("west", 2)], vec![("east", 3)]]), [Some(1), Some(0)]);
}

#[test]
fn the_first_member_wins_a_tie() {
    assert_eq!(spread(&[vec![(0, 1), (0, 2)], vec![(0, 4), (0, 3)]]), [Some(0), Some(0)]);
    assert_eq!(spread(&vec![vec![(1, 0), (0, 0)]; 3]), [Some(0), Some(1), Some(0)]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_other_choice_is_less_crowded(
        shards in prop::collection::vec(prop::collection::vec((0..3u8, 0..3u8), 0..4), 0..8),
    ) {
        let choices = spread(&shards);
        prop_assert!(choices.iter().map(Option::is_none).eq(shards.iter().map(Vec::is_empty)));
        let places: Vec<_> =
            shards.iter().zip(choices).filter_map(|(members, choice)| Some(members[choice?])).collect();
        prop_assert_eq!(crowding(&places), least_crowding(&shards, &[]));
    }
}
