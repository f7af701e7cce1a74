use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::SlotSet;

/// What one shard has, and how much it should have relative to the others. Weight 0 drains it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share<Id> {
    pub id: Id,
    pub slots: SlotSet,
    pub weight: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move<Id> {
    pub from: Id,
    pub to: Id,
    pub slots: SlotSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("every weight is 0, so the slots have nowhere to go")]
pub struct NoWeight;

/// The fewest slots to move so that each shard has its weight's worth, to within one.
///
/// No shard both gives and takes, so all of the moves can run side by side. Slots go to a shard that
/// has their neighbours where possible, which keeps ranges few.
///
/// ```
/// use valkey_topology::SlotSet;
/// use valkey_topology::planner::{Share, rebalance};
///
/// let moves = rebalance(&[
///     Share { id: "old", slots: SlotSet::all(), weight: 3 },
///     Share { id: "new", slots: SlotSet::default(), weight: 1 },
/// ])?;
/// assert_eq!((moves[0].to, moves[0].slots.to_string().as_str()), ("new", "12288-16383"));
/// # Ok::<(), valkey_topology::planner::NoWeight>(())
/// ```
pub fn rebalance<Id: Clone>(shares: &[Share<Id>]) -> Result<Vec<Move<Id>>, NoWeight> {
    let mut market = Market::new(shares)?;
    let givers: Vec<_> = (0..shares.len()).filter(|&shard| market.excess[shard] > 0).collect();
    givers.iter().for_each(|&giver| market.give_to_neighbours(giver));
    let mut takers = (0..shares.len()).peekable();
    for giver in givers {
        while let Some(&taker) = takers.peek().filter(|_| market.excess[giver] > 0) {
            if market.excess[taker] >= 0 {
                takers.next();
            } else {
                // Using up the shortest run first splits no more runs than it must.
                let runs = market.runs[giver]
                    .iter()
                    .enumerate()
                    .filter_map(|(run, span)| Some((run, (*span)?)));
                let Some((run, _)) = runs.min_by_key(|(_, (first, last))| last - first) else {
                    break;
                };
                market.give(giver, run, End::Last, taker);
            }
        }
    }
    let describe = |((from, to), ranges): ((usize, usize), Vec<_>)| Move {
        from: shares[from].id.clone(),
        to: shares[to].id.clone(),
        slots: SlotSet::from_ranges(ranges),
    };
    Ok(market.deals.into_iter().map(describe).collect())
}

type Run = (u16, u16);

#[derive(Clone, Copy)]
enum End {
    First,
    Last,
}

/// Shards are known by their position.
struct Market {
    /// Slots above the quota; negative below it.
    excess: Vec<i64>,
    /// What is left of each run.
    runs: Vec<Vec<Option<Run>>>,
    /// The taker whose run begins or ends at a slot.
    edges: HashMap<u16, usize>,
    deals: BTreeMap<(usize, usize), Vec<Run>>,
}

impl Market {
    fn new<Id>(shares: &[Share<Id>]) -> Result<Self, NoWeight> {
        let excess: Vec<_> = shares
            .iter()
            .zip(quotas(shares)?)
            .map(|(share, quota)| share.slots.len() as i64 - quota)
            .collect();
        let edges = shares.iter().enumerate().filter(|(shard, _)| excess[*shard] < 0).flat_map(
            |(shard, share)| {
                share.slots.ranges().flat_map(move |(first, last)| [(first, shard), (last, shard)])
            },
        );
        Ok(Self {
            edges: edges.collect(),
            excess,
            runs: shares.iter().map(|share| share.slots.ranges().map(Some).collect()).collect(),
            deals: BTreeMap::new(),
        })
    }

    /// The taker below a run goes first in every run, because slots are given away from the top.
    fn give_to_neighbours(&mut self, giver: usize) {
        for end in [End::First, End::Last] {
            for run in 0..self.runs[giver].len() {
                let neighbour = self.runs[giver][run].and_then(|(first, last)| match end {
                    End::First => first.checked_sub(1),
                    End::Last => Some(last + 1),
                });
                if let Some(&taker) = neighbour.and_then(|slot| self.edges.get(&slot)) {
                    self.give(giver, run, end, taker);
                }
            }
        }
    }

    /// As much of one run as the giver can spare and the taker needs.
    fn give(&mut self, giver: usize, run: usize, end: End, taker: usize) {
        let Some((first, last)) = self.runs[giver][run] else { return };
        let count = i64::from(last - first + 1).min(self.excess[giver]).min(-self.excess[taker]);
        let Ok(length @ 1..) = u16::try_from(count) else { return };
        let is_whole = length == last - first + 1;
        let (given, kept) = match end {
            _ if is_whole => ((first, last), None),
            End::First => ((first, first + length - 1), Some((first + length, last))),
            End::Last => ((last - length + 1, last), Some((first, last - length))),
        };
        self.runs[giver][run] = kept;
        self.excess[giver] -= count;
        self.excess[taker] += count;
        self.deals.entry((giver, taker)).or_default().push(given);
    }
}

/// Rounding favours the shards that have the extra slot already, or it would move for nothing.
fn quotas<Id>(shares: &[Share<Id>]) -> Result<Vec<i64>, NoWeight> {
    let slots: u128 = shares.iter().map(|share| share.slots.len() as u128).sum();
    let weights: u128 = shares.iter().map(|share| u128::from(share.weight)).sum();
    if weights == 0 {
        return if slots == 0 { Ok(vec![0; shares.len()]) } else { Err(NoWeight) };
    }
    let exact = |shard: usize| slots * u128::from(shares[shard].weight);
    let mut quotas: Vec<_> =
        (0..shares.len()).map(|shard| (exact(shard) / weights) as i64).collect();
    let mut rounded: Vec<_> =
        (0..shares.len()).filter(|&shard| exact(shard) % weights > 0).collect();
    rounded.sort_by_cached_key(|&shard| {
        Reverse((shares[shard].slots.len() as i64 > quotas[shard], exact(shard) % weights))
    });
    let spare = slots as i64 - quotas.iter().sum::<i64>();
    rounded.into_iter().take(spare as usize).for_each(|shard| quotas[shard] += 1);
    Ok(quotas)
}
