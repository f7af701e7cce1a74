//! Finds out whether a copy can take over from its source.
//!
//! The long pass over every key runs while the source takes writes. Only the keys that differed then are read
//! again once it is quiet, so applications wait for seconds whatever the size of the data.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use valkey_operator_contract::job::{Activity, refuse};
use valkey_operator_rdb::quoted;
use valkey_operator_wire::{Connection, Info};
use valkey_topology::{Position, Slot, SlotSet};

use crate::checkpoint::Checkpoint;
use crate::digest::{Abilities, digests};
use crate::{Servers, history};

/// How long the source must have taken no write.
const QUIET_TIME: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
const KEYS_AT_ONCE: usize = 256;
/// Beyond that, all are read again.
const MOST_REMEMBERED: usize = 500_000;
/// A key that expires between the two readings differs once.
const READINGS: usize = 3;

struct Side(Vec<(SlotSet, Connection)>);

/// The index of its source primary, its database, and its name.
type Suspect = (usize, u64, Vec<u8>);

struct Comparison<'a> {
    source: Side,
    target: Side,
    copy: Option<&'a str>,
    report: &'a dyn Fn(Activity),
}

/// Returns the count of the source's keys, once it takes no more writes and the copy has all of them.
///
/// `copy` names the copier's checkpoints. With none, the target is a replica of the source.
/// A difference is a [`Refusal`](valkey_operator_contract::job::Refusal). Any other error, as from a failover, is worth another attempt.
pub fn compare(
    (source, target): (&dyn Servers, &dyn Servers),
    copy: Option<&str>,
    compares_keys: bool,
    report: &dyn Fn(Activity),
) -> Result<u64> {
    let mut comparison =
        Comparison { source: Side::open(source)?, target: Side::open(target)?, copy, report };
    let layouts = || anyhow::Ok((source.primaries()?, target.primaries()?));
    let layout = layouts()?;
    let check_layout = || {
        ensure!(layouts()? == layout, "a primary or its slots changed");
        Ok(())
    };
    check_roles(&comparison.source.infos()?, &check_layout)?;
    comparison.wait_for_copy(&check_layout)?;
    let mut suspects = if compares_keys { comparison.read_all()? } else { Some(Vec::new()) };
    let mut readings = 0;
    loop {
        let before = comparison.wait_for_quiet(&check_layout)?;
        comparison.wait_for_copy(&check_layout)?;
        suspects = match suspects {
            Some(suspects) => Some(comparison.read_again(&suspects)?),
            None => comparison.read_all()?,
        };
        let (ours, theirs) = (comparison.target.infos()?, comparison.source.infos()?);
        check_roles(&theirs, &check_layout)?;
        if changes(&theirs) != before {
            continue;
        }
        let difference = match suspects.as_deref() {
            None => Some(format!("more than {MOST_REMEMBERED} keys differ")),
            Some(all @ [(_, database, name), ..]) => Some(format!(
                "{} of the keys differ, such as {} in database {database}",
                all.len(),
                quoted(name)
            )),
            Some([]) => count_difference(&theirs, &ours).filter(|_| compares_keys),
        };
        readings += 1;
        match difference {
            None => return check_layout().map(|()| theirs.iter().map(Info::keys).sum()),
            Some(difference) if readings == READINGS => return refuse(difference),
            Some(_) => {}
        }
    }
}

/// A replica is just as quiet when it has lost its primary.
fn check_roles(source: &[Info], check_layout: &dyn Fn() -> Result<()>) -> Result<()> {
    let Some(replica) = source.iter().find(|info| !info.is_primary()) else { return Ok(()) };
    check_layout()?;
    ensure!(!replica.is_cluster(), "a shard of the source has a new primary");
    refuse("the source is a replica, so nothing shows that it has every write: follow its primary")
}

/// Differs after any write. The offset would not do, because pings and messages move it.
fn changes(infos: &[Info]) -> Vec<[Option<u64>; 2]> {
    let fields = ["rdb_changes_since_last_save", "rdb_last_save_time"];
    infos.iter().map(|info| fields.map(|name| info.field(name))).collect()
}

/// Finds keys that only the copy has. Those that expire are left out, because their counts never stand still.
fn count_difference(source: &[Info], target: &[Info]) -> Option<String> {
    let mut counts = BTreeMap::<u64, [u64; 2]>::new();
    for (side, infos) in [source, target].into_iter().enumerate() {
        for (database, keys) in infos.iter().flat_map(Info::lasting_keys) {
            counts.entry(database).or_default()[side] += keys;
        }
    }
    let (database, [theirs, ours]) =
        counts.into_iter().find(|(_, [theirs, ours])| theirs != ours)?;
    Some(format!(
        "database {database} has {theirs} keys without expiry at the source, and {ours} in the copy"
    ))
}

impl Side {
    fn open(servers: &dyn Servers) -> Result<Self> {
        let primaries = servers.primaries()?.into_iter();
        Ok(Self(
            primaries
                .map(|it| Ok((it.slots, servers.connect(&it.endpoint)?)))
                .collect::<Result<_>>()?,
        ))
    }

    fn infos(&mut self) -> Result<Vec<Info>> {
        self.0.iter_mut().map(|(_, server)| server.info()).collect()
    }
}

impl Comparison<'_> {
    fn say(&self, text: &str, keys: Option<(u64, u64)>) {
        (self.report)(Activity { text: text.to_owned(), keys });
    }

    fn wait_for_quiet(
        &mut self,
        check_layout: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<[Option<u64>; 2]>> {
        let (mut last, mut since) = (changes(&self.source.infos()?), Instant::now());
        while since.elapsed() < QUIET_TIME {
            std::thread::sleep(POLL);
            let now = changes(&self.source.infos()?);
            if now != last {
                self.say("waiting for the applications to stop writing to the source", None);
                check_layout()?;
                (last, since) = (now, Instant::now());
            }
        }
        Ok(last)
    }

    /// Returns once each target has had every write that the source has taken so far.
    fn wait_for_copy(&mut self, check_layout: &dyn Fn() -> Result<()>) -> Result<()> {
        let (infos, mut waiting) = (self.source.infos()?, Vec::new());
        for (source, (slots, _)) in self.source.0.iter().enumerate() {
            let targets =
                self.target.0.iter().enumerate().filter(|(_, (theirs, _))| theirs.overlaps(slots));
            waiting.extend(targets.map(|(target, _)| (source, target)));
        }
        while let Some(&(source, target)) = waiting.last() {
            let (target_slots, server) = &mut self.target.0[target];
            let (slots, theirs) = &mut self.source.0[source];
            let reached = match self.copy {
                Some(copy) => history::exact_position(
                    slots,
                    target_slots,
                    &Checkpoint::read_all(server, copy)?,
                )
                .map(|it| it.0),
                None => Some(server.info()?.position()),
            };
            // A primary takes a new ID when it gets its first replica.
            let wanted =
                Position { offset: infos[source].position().offset, ..theirs.info()?.position() };
            if reached.is_some_and(|position| position.has_reached(&wanted)) {
                waiting.pop();
            } else {
                self.say("waiting for the copy to catch up", None);
                check_layout()?;
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    /// Returns the keys that differ, unless they are too many.
    fn read_all(&mut self) -> Result<Option<Vec<Suspect>>> {
        let (infos, abilities) = (self.source.infos()?, self.abilities()?);
        let (total, mut read, mut suspects) = (infos.iter().map(Info::keys).sum(), 0, Vec::new());
        for (source, info) in infos.iter().enumerate() {
            for (database, _) in info.databases() {
                let mut cursor = Some("0".to_owned());
                while let Some(place) = cursor {
                    self.say("comparing the keys", Some((read.min(total), total)));
                    let server = &mut self.source.0[source].1;
                    select(server, database)?;
                    let page =
                        server.call(&["SCAN", &place, "COUNT", &KEYS_AT_ONCE.to_string()])?;
                    let (next, names) =
                        page.list().first().zip(page.list().get(1)).context("SCAN is malformed")?;
                    let names: Vec<_> = names.list().iter().map(|name| name.bytes()).collect();
                    suspects.extend(self.differing(source, database, &names, abilities)?);
                    if suspects.len() > MOST_REMEMBERED {
                        return Ok(None);
                    }
                    (read, cursor) =
                        (read + names.len() as u64, Some(next.text()).filter(|next| next != "0"));
                }
            }
        }
        Ok(Some(suspects))
    }

    fn read_again(&mut self, suspects: &[Suspect]) -> Result<Vec<Suspect>> {
        let (abilities, mut remaining) = (self.abilities()?, Vec::new());
        for page in suspects
            .chunk_by(|a, b| (a.0, a.1) == (b.0, b.1))
            .flat_map(|run| run.chunks(KEYS_AT_ONCE))
        {
            self.say("comparing the keys that were changing", None);
            let names: Vec<_> = page.iter().map(|(.., name)| &name[..]).collect();
            remaining.extend(self.differing(page[0].0, page[0].1, &names, abilities)?);
        }
        Ok(remaining)
    }

    fn abilities(&mut self) -> Result<Abilities> {
        let (source, target) = self
            .source
            .0
            .first_mut()
            .zip(self.target.0.first_mut())
            .context("a side has no primary")?;
        Abilities::of([&mut source.1, &mut target.1])
    }

    fn differing(
        &mut self,
        source: usize,
        database: u64,
        names: &[&[u8]],
        abilities: Abilities,
    ) -> Result<Vec<Suspect>> {
        let ((source_slots, theirs), mut found) = (&mut self.source.0[source], Vec::new());
        select(theirs, database)?;
        for (slots, ours) in &mut self.target.0 {
            let is_here = |name: &&[u8]| {
                [&*slots, source_slots].iter().all(|it| it.contains(Slot::of_key(name)))
            };
            let names: Vec<_> = names.iter().copied().filter(is_here).collect();
            if names.is_empty() {
                continue;
            }
            select(ours, database)?;
            let pairs = digests(theirs, &names, abilities)?
                .into_iter()
                .zip(digests(ours, &names, abilities)?);
            let differing = names.iter().zip(pairs).filter(|(_, (theirs, ours))| theirs != ours);
            found.extend(differing.map(|(name, _)| (source, database, name.to_vec())));
        }
        Ok(found)
    }
}

fn select(server: &mut Connection, database: u64) -> Result<()> {
    server.call(&["SELECT", &database.to_string()]).map(drop)
}
