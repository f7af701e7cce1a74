//! Follows one source primary, until anything goes wrong. The next stream begins again from the checkpoints.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use valkey_operator_contract::job::Refusal;
use valkey_operator_wire::{Connection, DOES_NOT_FIT, Info, Needs};
use valkey_topology::{ClusterNodes, Position, Slot, SlotSet};

use crate::batch::{Batch, NeedsFullCopy};
use crate::checkpoint::{Checkpoint, slots_digest};
use crate::lag::Lag;
use crate::progress::{Phase, StreamProgress, lock};
use crate::target::{self, Target, unavailable};
use crate::{Copier, Pause, Primary, full_copy, history, wait};

pub const MOVING_SLOTS: &str = "the source is moving slots";
/// Each batch costs a target two checkpoints, and is applied at either limit.
const BATCH_TIME: Duration = Duration::from_millis(50);
const BATCH_BYTES: u64 = 1 << 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// For the source to answer beside the stream. A fork of a large one takes seconds.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A primary pings its replicas every 10 s, and they give up after this.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// What a stream is for. It ends when any of this changes.
#[derive(Clone, PartialEq)]
pub struct Assignment {
    pub source: Primary,
    /// All of them, also those with none of the source's slots.
    pub targets: Vec<Primary>,
}

pub struct Stream<'a> {
    pub copier: &'a Copier<'a>,
    pub assignment: &'a Assignment,
    pub name: &'a str,
    /// Whether the targets are known to have no key of these slots.
    pub are_targets_empty: bool,
    pub must_stop: &'a AtomicBool,
}

/// The connections of a stream, and how far it has come.
struct Link {
    replication: Connection,
    /// For questions to the same server.
    control: Connection,
    is_cluster: bool,
    /// Those with some of the source's slots.
    targets: Vec<Target>,
    position: Position,
    database: u64,
}

impl Stream<'_> {
    /// Returns without an error if it was asked to stop.
    pub fn run(&self) -> Result<()> {
        let (source, began) = (&self.assignment.source, Instant::now());
        let mut targets = self.copier.open_targets(&self.assignment.targets, self.name)?;
        let mut replication = self.copier.source.connect(&source.endpoint)?;
        let info = replication.info()?;
        let mut control = self.copier.source.connect(&source.endpoint)?;
        control.set_timeout(TIMEOUT)?;
        if info.is_cluster() {
            self.check_slots(&mut control)?;
        }
        self.check_history(&info, &targets)?;
        self.report(|progress| progress.keys = info.keys());

        let start = self.starting_point(&info, &mut targets);
        let mut needs = Needs::new(self.copier.task.largest_value);
        let (position, is_continued) =
            ask_for_sync(&mut replication, start.as_ref().map(|(position, _)| position))?;
        let is_earlier_copy =
            |it: &Checkpoint| it.position.is_some() && it.slots.overlaps(self.slots());
        let is_cache =
            info.field::<String>("maxmemory_policy").is_some_and(|it| it != "noeviction");
        let may_make_room =
            is_cache && targets.iter().flat_map(|it| &it.checkpoints).any(is_earlier_copy);
        let or_make_room = |error: anyhow::Error| match error.downcast_ref() {
            Some(Refusal(why)) if why == DOES_NOT_FIT && may_make_room => self.make_room(),
            _ => Err(error),
        };
        if !is_continued {
            self.report(|progress| progress.phase = Phase::Copying { sent: 0 });
            self.invalidate_checkpoints(&mut targets).or_else(or_make_room)?;
        }
        targets.retain(|target| target.slots.overlaps(&source.slots));
        let database = start.map_or(0, |(_, database)| database);
        let mut link = Link {
            replication,
            control,
            is_cluster: info.is_cluster(),
            targets,
            position,
            database,
        };
        if !is_continued {
            self.copy(&mut link, &mut needs).or_else(or_make_room)?;
        }
        tracing::info!(source = %source.endpoint, link.position.offset, is_continued, "streaming");
        self.report(|progress| {
            progress.phase = Phase::Streaming(Lag::new(link.position.offset, began))
        });
        lock(&self.copier.progress).note_if_whole();
        let mut batch = Batch::new(source.slots.clone(), needs, link.database);
        let outcome = self.follow(&mut link, &mut batch);
        // Otherwise the next stream would come to the same command.
        if outcome.as_ref().is_err_and(|error| error.is::<Refusal>() || error.is::<NeedsFullCopy>())
        {
            let _it_is_met_again = self.store(&mut link, false, |_| true);
        }
        outcome.or_else(|error| match error.is::<NeedsFullCopy>() {
            true => wait(error.to_string()),
            false => Err(error),
        })
    }

    fn slots(&self) -> &SlotSet {
        &self.assignment.source.slots
    }

    fn report(&self, change: impl FnOnce(&mut StreamProgress)) {
        lock(&self.copier.progress).streams.get_mut(self.name).map(change);
    }

    fn report_lag(&self, change: impl FnOnce(&mut Lag)) {
        self.report(|progress| {
            if let Phase::Streaming(lag) = &mut progress.phase {
                change(lag);
            }
        });
    }

    fn check_slots(&self, control: &mut Connection) -> Result<()> {
        let text =
            control.call(&["CLUSTER", "NODES"]).context("it must answer CLUSTER NODES")?.text();
        let own = text.lines().find(|line| line.contains("myself")).unwrap_or_default();
        let nodes: ClusterNodes = own.parse()?;
        match nodes.myself() {
            own if own.slots.is_empty() => wait("a shard of the source has a new primary"),
            own if own.slots != *self.slots() || !own.open_slots.is_empty() => wait(MOVING_SLOTS),
            _ => Ok(()),
        }
    }

    fn check_history(&self, info: &Info, targets: &[Target]) -> Result<()> {
        let checkpoints: Vec<_> =
            targets.iter().flat_map(|target| target.checkpoints.clone()).collect();
        if history::may_replace(info, self.slots(), &[], &checkpoints) {
            return Ok(());
        }
        let source = self.copier.source;
        let others =
            source.primaries()?.into_iter().map(|other| source.connect(&other.endpoint)?.info());
        match history::may_replace(
            info,
            self.slots(),
            &others.collect::<Result<Vec<_>>>()?,
            &checkpoints,
        ) {
            true => Ok(()),
            false => bail!(Pause::Held(format!(
                "{} does not continue the history that was copied, and has {} keys",
                self.assignment.source.endpoint,
                info.keys()
            ))),
        }
    }

    /// That of the target that is furthest behind, if each can go on. The others skip what they have.
    fn starting_point(&self, info: &Info, targets: &mut [Target]) -> Option<(Position, u64)> {
        let involved = targets.iter_mut().filter(|target| target.slots.overlaps(self.slots()));
        let resume = |target: &mut Target| {
            let found = history::exact_position(self.slots(), &target.slots, &target.checkpoints);
            found
                .filter(|(position, _)| info.has_reached(position))
                .inspect(|(it, _)| target.offset = it.offset)
        };
        involved
            .map(resume)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .min_by_key(|(it, _)| it.offset)
    }

    /// On every target, because slots can come back to one. The positions stay, to tell which history was copied.
    fn invalidate_checkpoints(&self, targets: &mut [Target]) -> Result<()> {
        for target in targets {
            let overlapping = std::mem::take(&mut target.checkpoints).into_iter();
            for found in overlapping.filter(|it| it.is_exact && it.slots.overlaps(self.slots())) {
                target::store(
                    [(&mut *target, Checkpoint { is_exact: false, ..found })].into_iter(),
                )?;
            }
        }
        Ok(())
    }

    fn copy(&self, link: &mut Link, needs: &mut Needs) -> Result<()> {
        let report = |sent| {
            self.report(|progress| progress.phase = Phase::Copying { sent });
            self.go_on()
        };
        let snapshot = link.replication.snapshot_body().context("it gives no snapshot")?;
        // It has forked by now, so the snapshot lacks no key that was moved away before.
        if link.is_cluster {
            self.check_slots(&mut link.control)?;
        }
        let targets = (&mut link.targets[..], self.are_targets_empty);
        let copied = full_copy::load(snapshot, self.slots(), targets, needs, report)?;
        for target in &mut link.targets {
            let keep_alive = || {
                acknowledge(&mut link.replication, link.position.offset).and_then(|()| self.go_on())
            };
            copied.finish(target, self.slots(), keep_alive)?;
            target.offset = link.position.offset;
        }
        link.database = copied.database;
        lock(&self.copier.progress).skipped_modules.extend(copied.skipped_modules);
        self.store(link, true, |_| true)
    }

    /// A full cache has no room for its old keys beside the new ones. Any other earlier copy is worth more than that.
    fn make_room(&self) -> Result<()> {
        for mut target in self.copier.open_targets(&self.assignment.targets, self.name)? {
            for found in target.checkpoints.iter().filter(|it| it.slots.overlaps(self.slots())) {
                target
                    .server
                    .call(&["FUNCTION", "DELETE", &found.library_name()])
                    .map_err(unavailable)?;
            }
            let is_stale = |_, name: &[u8]| self.slots().contains(Slot::of_key(name));
            full_copy::delete_keys(&mut target.server, is_stale, || self.go_on())?;
        }
        wait("the earlier copy was deleted to make room for the next")
    }

    fn go_on(&self) -> Result<()> {
        if self.must_stop.load(Ordering::Relaxed) { wait("the copy begins again") } else { Ok(()) }
    }

    /// A target that is ahead of the stream keeps its checkpoint, unless that is to be invalid.
    fn store(
        &self,
        link: &mut Link,
        is_exact: bool,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let (position, database) = (&link.position, link.database);
        let checkpoint = |target: &Target| Checkpoint {
            copy: self.copier.task.id.clone(),
            slots: self.slots().clone(),
            target_slots: slots_digest(&target.slots),
            position: Some(position.clone()),
            database,
            is_exact,
        };
        let wanted = (link.targets.iter_mut().enumerate()).filter(|(index, target)| {
            is_wanted(*index) && (!is_exact || target.offset <= position.offset)
        });
        target::store(
            wanted.map(|(_, target)| (checkpoint(target), target)).map(|(it, target)| (target, it)),
        )
    }

    fn follow(&self, link: &mut Link, batch: &mut Batch) -> Result<()> {
        let (mut heard_at, mut sampled_at) = (Instant::now(), None::<Instant>);
        let (mut checked_at, mut acknowledged) = (None::<Instant>, None);
        while !self.must_stop.load(Ordering::Relaxed) {
            let is_due = |last: Option<Instant>, interval| {
                last.is_none_or(|last| last.elapsed() >= interval)
            };
            let checks = is_due(checked_at, Duration::from_secs(1));
            // The first one also starts the writes after a diskless sync.
            if acknowledged.replace(link.position.offset) != Some(link.position.offset) || checks {
                acknowledge(&mut link.replication, link.position.offset)?;
            }
            if is_due(sampled_at, SAMPLE_INTERVAL) {
                let asked_at = *sampled_at.insert(Instant::now());
                let info = Info(link.control.call(&["INFO", "replication"])?.text());
                let is_cut_off =
                    info.field::<String>("master_link_status").is_some_and(|it| it != "up");
                ensure!(!is_cut_off, "it is a replica that has lost its primary");
                self.report_lag(|lag| lag.sampled(asked_at, info.position().offset));
            }
            let offset = read_batch(link, batch)?;
            if offset > link.position.offset {
                heard_at = Instant::now();
            }
            ensure!(heard_at.elapsed() < LONGEST_SILENCE, "it has sent nothing for a minute");
            if link.is_cluster && (checks || batch.deletes()) {
                self.check_slots(&mut link.control)?;
            }
            // The source keeps its writes for a while only, so a target that gets none is moved on too.
            self.apply(link, batch, offset, checks)?;
            checked_at = if checks { Some(Instant::now()) } else { checked_at };
            self.report_lag(|lag| lag.applied(offset));
        }
        self.store(link, true, |_| true)
    }

    /// Writes such as `INCR` must not be repeated, so a target's checkpoint is not exact while it may have some of them.
    fn apply(
        &self,
        link: &mut Link,
        batch: &mut Batch,
        offset: u64,
        stores_all: bool,
    ) -> Result<()> {
        let touched: Vec<_> = link.targets.iter().map(|target| batch.touches(target)).collect();
        self.store(link, false, |index| touched[index])?;
        batch.apply(&mut link.targets).map_err(unavailable)?;
        (link.position.offset, link.database) = (offset, batch.database);
        link.targets.iter_mut().for_each(|target| target.offset = target.offset.max(offset));
        self.store(link, true, |index| stores_all || touched[index])
    }
}

/// Returns where the writes begin, and whether that is `wanted`. If not, a snapshot comes first.
fn ask_for_sync(
    replication: &mut Connection,
    wanted: Option<&Position>,
) -> Result<(Position, bool)> {
    let (id, next) =
        wanted.map_or(("?", "-1".into()), |it| (&it.replication_id, (it.offset + 1).to_string()));
    let answer =
        replication.describe_replica().and_then(|()| replication.call(&["PSYNC", id, &next]));
    let answer = answer.context("it must let the copier be its replica")?.text();
    match (&answer.split(' ').collect::<Vec<_>>()[..], wanted) {
        (["FULLRESYNC", id, offset], _) => {
            Ok((Position { replication_id: (*id).into(), offset: offset.parse()? }, false))
        }
        (["CONTINUE", id], Some(wanted)) => {
            Ok((Position { replication_id: (*id).into(), ..*wanted }, true))
        }
        (["CONTINUE"], Some(wanted)) => Ok((wanted.clone(), true)),
        _ => bail!("it answers PSYNC with {answer:.60}"),
    }
}

fn acknowledge(replication: &mut Connection, offset: u64) -> Result<()> {
    replication.queue(&["REPLCONF", "ACK", &offset.to_string()]);
    replication.send()
}

/// Returns the offset at its end, which is never inside a transaction.
fn read_batch(link: &mut Link, batch: &mut Batch) -> Result<u64> {
    let (began, mut offset) = (Instant::now(), link.position.offset);
    loop {
        let left = BATCH_TIME.saturating_sub(began.elapsed());
        let patience = match batch.is_in_transaction() {
            true => LONGEST_SILENCE,
            false if left.is_zero() || offset - link.position.offset >= BATCH_BYTES => {
                return Ok(offset);
            }
            false => left,
        };
        match link.replication.replicated_command(patience)? {
            Some((command, length)) => {
                offset += length;
                batch.add(command, offset, &mut link.targets)?;
            }
            None => {
                ensure!(!batch.is_in_transaction(), "it stopped in the middle of a transaction")
            }
        }
    }
}
