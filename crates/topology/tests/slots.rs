#![cfg(test)]

use std::collections::BTreeSet;

use proptest::prelude::*;
use valkey_topology::{Slot, SlotSet};

#[test]
fn keys_hash_as_in_valkey() {
    let slot = |key: &str| Slot::of_key(key.as_bytes()).number();
    assert_eq!([slot("foo"), slot("123456789"), slot("")], [12182, 0x31c3, 0]);
    assert_eq!([slot("a{foo}b{bar}"), slot("x{{foo}}")], [slot("foo"), slot("{foo")]);
    assert_ne!(slot("{}{foo}"), slot("foo"));
}

fn numbers(set: &SlotSet) -> BTreeSet<u16> {
    set.ranges().flat_map(|(first, last)| first..=last).collect()
}

fn sets() -> impl Strategy<Value = SlotSet> {
    let range = (prop_oneof![0..60u16, 16330..16384u16], 0..9u16)
        .prop_map(|(first, more)| format!("{first}-{}", (first + more).min(16383)));
    prop::collection::vec(range, 0..8).prop_map(|ranges| ranges.join(" ").parse().unwrap())
}

proptest! {
    #[test]
    fn set_operations_match_plain_sets(a in sets(), b in sets()) {
        prop_assert_eq!(numbers(&a.union(&b)), &numbers(&a) | &numbers(&b));
        prop_assert_eq!(numbers(&a.difference(&b)), &numbers(&a) - &numbers(&b));
        prop_assert_eq!(numbers(&a.intersection(&b)), &numbers(&a) & &numbers(&b));
        prop_assert_eq!(numbers(&a.complement()), &numbers(&SlotSet::all()) - &numbers(&a));
        prop_assert_eq!((a.len(), a.is_empty()), (numbers(&a).len(), numbers(&a).is_empty()));
        prop_assert!(b.iter().all(|slot| a.contains(slot) == numbers(&a).contains(&slot.number())));
        // Equal sets must be equal values, however they were built.
        prop_assert_eq!(a.union(&b), b.iter().chain(a.iter()).collect::<SlotSet>());
        prop_assert_eq!(a.overlaps(&b), !numbers(&a).is_disjoint(&numbers(&b)));
        prop_assert_eq!(a.to_string().parse(), Ok(a));
    }

    #[test]
    fn a_tag_alone_decides_the_slot(before in "[^{]*", tag in "[^}]+", after: Vec<u8>) {
        let key = [format!("{before}{{{tag}}}").as_bytes(), &after].concat();
        prop_assert_eq!(Slot::of_key(&key), Slot::of_key(tag.as_bytes()));
        prop_assert!(Slot::of_key(&after).number() < Slot::COUNT);
    }

    #[test]
    fn any_share_is_within_one_of_even(index: u16, count: u16) {
        let even = if index < count { 16384 / usize::from(count) } else { 0 };
        prop_assert!(SlotSet::share(index, count).len().abs_diff(even) <= 1);
    }

    #[test]
    fn shares_are_even_and_cover_every_slot_once(count in 1..600u16) {
        let shares: Vec<_> = (0..count).map(|index| SlotSet::share(index, count)).collect();
        prop_assert_eq!(shares.iter().collect::<SlotSet>(), SlotSet::all());
        prop_assert_eq!(shares.iter().map(SlotSet::len).sum::<usize>(), 16384);
        prop_assert!(shares.iter().all(|share| share.len().abs_diff(16384 / usize::from(count)) <= 1));
    }
}
