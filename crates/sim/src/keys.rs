use std::ops::{BitAnd, BitOr, Sub};

use valkey_topology::{Slot, SlotSet};

const WORDS: usize = 16;
/// Write `n` is to a key in slot `n * STRIDE`.
const STRIDE: usize = Slot::COUNT as usize / Keys::CAPACITY;

/// A set of writes, each known by its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keys([u64; WORDS]);

impl Keys {
    pub const CAPACITY: usize = WORDS * 64;

    pub fn insert(&mut self, key: usize) {
        self.0[key / 64] |= 1 << (key % 64);
    }

    /// Every write that could be made to these slots.
    pub fn of_slots(slots: &SlotSet) -> Self {
        let below = |slot: usize| {
            let keys = slot.div_ceil(STRIDE);
            Self(std::array::from_fn(|word| {
                !u64::MAX.unbounded_shl(keys.saturating_sub(word * 64) as u32)
            }))
        };
        slots.ranges().fold(Self::default(), |all, (first, last)| {
            all | (below(usize::from(last) + 1) - below(first.into()))
        })
    }

    /// The first at or after `start`, going round.
    pub fn next_from(self, start: usize) -> Option<usize> {
        (start..Self::CAPACITY)
            .chain(0..start)
            .find(|key| self.0[key / 64] & (1 << (key % 64)) != 0)
    }

    pub fn count(self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    fn combine(self, other: Self, word: fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| word(self.0[index], other.0[index])))
    }
}

impl BitOr for Keys {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl BitAnd for Keys {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl Sub for Keys {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }
}
