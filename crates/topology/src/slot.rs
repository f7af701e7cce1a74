use std::fmt;
use std::str::FromStr;

use crc::{CRC_16_XMODEM, Crc};
use serde::{Deserialize, Serialize};

use crate::ParseError;

/// One of the 16384 hash slots.
///
/// ```
/// use valkey_topology::Slot;
///
/// assert_eq!(Slot::of_key(b"foo").number(), 12182);
/// assert_eq!(Slot::of_key(b"{user:1}:name"), Slot::of_key(b"{user:1}:email"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct Slot(u16);

impl Slot {
    pub const COUNT: u16 = 16384;

    pub fn new(number: u16) -> Option<Self> {
        (number < Self::COUNT).then_some(Self(number))
    }

    /// The slot of a key. If it holds a non-empty `{tag}`, only the first tag is hashed.
    pub fn of_key(key: &[u8]) -> Self {
        const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
        let tag = || {
            let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
            Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
        };
        Self(CRC.checksum(tag().unwrap_or(key)) % Self::COUNT)
    }

    pub fn number(self) -> u16 {
        self.0
    }
}

impl TryFrom<u16> for Slot {
    type Error = ParseError;

    fn try_from(number: u16) -> Result<Self, ParseError> {
        number.to_string().parse()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Slot {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse()
            .ok()
            .and_then(Self::new)
            .ok_or_else(|| ParseError::new("a slot from 0 to 16383", text))
    }
}

/// A set of slots, written as in `CLUSTER NODES`: `0-5460 6000`.
///
/// ```
/// use valkey_topology::SlotSet;
///
/// let owned: SlotSet = "0-5460 6000".parse()?;
/// assert_eq!(owned.complement().to_string(), "5461-5999 6001-16383");
/// assert_eq!(owned.difference(&SlotSet::share(0, 4)).to_string(), "4096-5460 6000");
/// # Ok::<(), valkey_topology::ParseError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SlotSet {
    /// Inclusive, sorted, and neither overlapping nor adjacent.
    ranges: Vec<(u16, u16)>,
}

impl SlotSet {
    pub fn all() -> Self {
        Self { ranges: vec![(0, Slot::COUNT - 1)] }
    }

    /// The `index`th of `count` contiguous shares that differ in size by at most one slot.
    pub fn share(index: u16, count: u16) -> Self {
        if index >= count {
            return Self::default();
        }
        let boundary =
            |index: u16| (u32::from(index) * u32::from(Slot::COUNT) / u32::from(count)) as u16;
        let (start, end) = (boundary(index), boundary(index + 1));
        Self::from_ranges((start < end).then(|| (start, end - 1)))
    }

    pub(crate) fn from_ranges(ranges: impl IntoIterator<Item = (u16, u16)>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self { ranges }
    }

    /// Each run of slots as its first and last number.
    pub fn ranges(&self) -> impl Iterator<Item = (u16, u16)> {
        self.ranges.iter().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.ranges().flat_map(|(first, last)| first..=last).map(Slot)
    }

    pub fn len(&self) -> usize {
        self.ranges().map(|(first, last)| usize::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.ranges().any(|(first, last)| (first..=last).contains(&slot.0))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.ranges()
            .any(|ours| other.ranges().any(|theirs| ours.0 <= theirs.1 && theirs.0 <= ours.1))
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        [self, other].into_iter().collect()
    }

    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.difference(&other.complement())
    }

    #[must_use]
    pub fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.ranges().map(|(_, last)| last + 1));
        let ends = self.ranges().map(|(first, _)| first).chain([Slot::COUNT]);
        Self {
            ranges: starts
                .zip(ends)
                .filter(|(start, end)| start < end)
                .map(|(start, end)| (start, end - 1))
                .collect(),
        }
    }
}

/// The union.
impl<'a> FromIterator<&'a SlotSet> for SlotSet {
    fn from_iter<I: IntoIterator<Item = &'a SlotSet>>(sets: I) -> Self {
        Self::from_ranges(sets.into_iter().flat_map(SlotSet::ranges))
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self::from_ranges(slots.into_iter().map(|slot| (slot.0, slot.0)))
    }
}

impl FromStr for SlotSet {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let (first, last) = (first.parse::<Slot>()?, last.parse::<Slot>()?);
            if first <= last {
                Ok((first.0, last.0))
            } else {
                Err(ParseError::new("a rising range of slots", word))
            }
        };
        Ok(Self::from_ranges(text.split_whitespace().map(range).collect::<Result<Vec<_>, _>>()?))
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(first, last): (u16, u16)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        f.write_str(&self.ranges().map(word).collect::<Vec<_>>().join(" "))
    }
}

impl From<SlotSet> for String {
    fn from(slots: SlotSet) -> Self {
        slots.to_string()
    }
}

impl TryFrom<String> for SlotSet {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}
