//! The fullest and the busiest of a primary's hash slots.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use valkey_operator_wire::{Connection, Reply, words};
use valkey_topology::Slot;

/// The reply for all slots at once has over a megabyte, for which a full server would evict keys.
const SLOTS_PER_REPLY: u16 = 1024;

pub struct Slots {
    pub fullest: Vec<Counters>,
    /// With what each used in a second. Absent without `cluster-slot-stats-enabled`.
    pub busiest: Option<Vec<Counters>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub slot: u64,
    pub keys: u64,
    pub cpu_microseconds: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

/// The server's counters never fall, so it takes two readings to tell what is busy now.
pub struct Survey {
    fullest: Vec<Counters>,
    first_reading: Option<(Instant, Vec<Counters>)>,
}

impl Survey {
    pub fn begin(connection: &mut Connection, rows: usize) -> Result<Self> {
        let limit = rows.to_string();
        let reply = connection.call(&words![
            "CLUSTER",
            "SLOT-STATS",
            "ORDERBY",
            "key-count",
            "LIMIT",
            limit
        ])?;
        let has_cpu =
            |entry: &Reply| entry.list().iter().any(|it| *it.field("cpu-usec") != Reply::Nil);
        // A new shard has no slot to tell it by, and nothing that could be busy.
        let first_reading = match reply.list().iter().all(has_cpu) {
            true => Some((Instant::now(), read_all(connection)?)),
            false => None,
        };
        Ok(Self { fullest: parse(&reply).filter(|it| it.keys > 0).collect(), first_reading })
    }

    pub fn finish(self, connection: &mut Connection, rows: usize) -> Result<Slots> {
        let compare = |(began, before): (Instant, Vec<_>)| {
            let elapsed = began.elapsed();
            anyhow::Ok(busiest(&before, &read_all(connection)?, elapsed, rows))
        };
        Ok(Slots { fullest: self.fullest, busiest: self.first_reading.map(compare).transpose()? })
    }
}

fn read_all(connection: &mut Connection) -> Result<Vec<Counters>> {
    let mut all = Vec::new();
    for first in (0..Slot::COUNT).step_by(SLOTS_PER_REPLY.into()) {
        let [first, last] = [first, first + SLOTS_PER_REPLY - 1].map(|slot| slot.to_string());
        let reply = connection.call(&words!["CLUSTER", "SLOT-STATS", "SLOTSRANGE", first, last])?;
        all.extend(parse(&reply));
    }
    Ok(all)
}

fn parse(reply: &Reply) -> impl Iterator<Item = Counters> {
    let number = |reply: &Reply| reply.number().unwrap_or_default().unsigned_abs();
    reply.list().iter().filter_map(move |entry| {
        let [slot, counters] = entry.list() else { return None };
        Some(Counters {
            slot: number(slot),
            keys: number(counters.field("key-count")),
            cpu_microseconds: number(counters.field("cpu-usec")),
            bytes_in: number(counters.field("network-bytes-in")),
            bytes_out: number(counters.field("network-bytes-out")),
        })
    })
}

fn busiest(
    before: &[Counters],
    after: &[Counters],
    elapsed: Duration,
    rows: usize,
) -> Vec<Counters> {
    let before: BTreeMap<_, _> = before.iter().map(|it| (it.slot, it)).collect();
    let rate =
        |old: u64, new: u64| (new.saturating_sub(old) as f64 / elapsed.as_secs_f64()).ceil() as u64;
    let rates = after.iter().filter_map(|new| {
        let old = before.get(&new.slot)?;
        Some(Counters {
            cpu_microseconds: rate(old.cpu_microseconds, new.cpu_microseconds),
            bytes_in: rate(old.bytes_in, new.bytes_in),
            bytes_out: rate(old.bytes_out, new.bytes_out),
            ..*new
        })
    });
    let mut busy: Vec<_> = rates.filter(|it| it.cpu_microseconds > 0).collect();
    busy.sort_by_key(|it| Reverse(it.cpu_microseconds));
    busy.truncate(rows);
    busy
}

#[test]
fn a_slot_that_was_busy_earlier_or_has_just_arrived_is_not_busy_now() {
    let used = |slot, cpu_microseconds| Counters { slot, cpu_microseconds, ..Counters::default() };
    let before = [used(1, 9000), used(2, 10), used(3, 0)];
    let after = [used(1, 9000), used(2, 30), used(3, 100), used(4, 500)];
    assert_eq!(busiest(&before, &after, Duration::from_secs(2), 5), [used(3, 50), used(2, 10)]);
}
