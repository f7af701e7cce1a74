//! Keeps one stream running for each of the source's primaries, as either side changes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use valkey_operator_contract::job::{CopyProgress, CopyState, CopyTask, Refusal};
use valkey_topology::SlotSet;

use crate::checkpoint::{self, Checkpoint};
use crate::outside::Unreachable;
use crate::progress::{Phase, Progress, StreamProgress, lock};
use crate::stream::{Assignment, MOVING_SLOTS, Stream};
use crate::target::{CLIENT_PREFIX, Target, unavailable};
use crate::{Pause, Primary, Servers, full_copy, wait};

const TICK: Duration = Duration::from_millis(20);
/// Between looks at both sides: while all is well, and while it is not.
const INTERVALS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(250));
/// A reshard pauses between slots, and each full copy costs the source a fork.
const SETTLING_TIME: Duration = Duration::from_secs(3);
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

pub struct Copier<'a> {
    pub(crate) source: &'a dyn Servers,
    target: &'a dyn Servers,
    pub(crate) task: &'a CopyTask,
    pub(crate) progress: Mutex<Progress>,
    must_stop: AtomicBool,
    /// Begins the names of this process's connections.
    name: String,
}

struct Running<'scope> {
    assignment: Assignment,
    name: String,
    must_stop: Arc<AtomicBool>,
    began: Instant,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

struct Supervisor<'scope, 'a> {
    copier: &'a Copier<'a>,
    scope: &'scope Scope<'scope, 'a>,
    running: Vec<Running<'scope>>,
    started: u64,
    /// Absent until the targets have been looked at. Then the slots of which they are known to have no key.
    empty_slots: Option<SlotSet>,
    /// Whether this process has emptied the targets.
    is_first_copy: bool,
    /// The slots of both sides' primaries, and when a copy of those may begin.
    layout: Option<(Vec<SlotSet>, Instant)>,
    /// How long the last full copy that did not last had the next one wait, and until when.
    backoff: (Duration, Instant),
    has_tidied: bool,
}

impl<'a> Copier<'a> {
    pub fn new(source: &'a dyn Servers, target: &'a dyn Servers, task: &'a CopyTask) -> Self {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (progress, must_stop) = Default::default();
        Self {
            source,
            target,
            task,
            progress,
            must_stop,
            name: format!("{CLIENT_PREFIX}{began:x}"),
        }
    }

    pub fn progress(&self) -> CopyProgress {
        lock(&self.progress).summary(Instant::now())
    }

    /// How long ago the source took the oldest write that the copy may lack. Absent unless it is streaming.
    pub fn lag(&self) -> Option<Duration> {
        lock(&self.progress).lag(Instant::now()).map(|(time, _)| time)
    }

    /// Has [`run`](Self::run) return, with checkpoints from which the next copier can go on.
    pub fn stop(&self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }

    /// Its only errors are those that another attempt would repeat.
    pub fn run(&'a self) -> Result<()> {
        std::thread::scope(|scope| {
            let mut supervisor = Supervisor {
                copier: self,
                scope,
                running: Vec::new(),
                started: 0,
                empty_slots: None,
                is_first_copy: false,
                layout: None,
                backoff: (Duration::ZERO, Instant::now()),
                has_tidied: false,
            };
            let outcome = supervisor.supervise();
            supervisor.running.iter().for_each(|it| it.must_stop.store(true, Ordering::Relaxed));
            supervisor.running.drain(..).for_each(|it| drop(it.thread.join()));
            lock(&self.progress).streams.clear();
            // No client has seen it, and none should ever see a part.
            if outcome.is_err() && supervisor.is_first_copy && !lock(&self.progress).was_whole {
                let targets =
                    self.target.primaries().and_then(|all| self.open_targets(&all, &self.name));
                let _the_refusal_says_more =
                    targets.and_then(|mut all| all.iter_mut().try_for_each(Target::empty));
            }
            outcome
        })
    }

    pub(crate) fn open_targets(&self, primaries: &[Primary], name: &str) -> Result<Vec<Target>> {
        let is_live =
            |name: &str| name == self.name || lock(&self.progress).streams.contains_key(name);
        let open = |primary| Target::open(self.target, primary, (&self.task.id, name), &is_live);
        primaries.iter().map(open).collect::<Result<_>>().map_err(unavailable)
    }

    /// Returns the error if it ends the copy.
    fn note(&self, slots: SlotSet, error: anyhow::Error) -> Result<()> {
        let state = match error.downcast_ref() {
            _ if error.is::<Refusal>() => return Err(error),
            Some(Pause::Waiting(why)) => CopyState::Waiting(format!("{why:.300}")),
            Some(Pause::Held(why)) => CopyState::Held(why.clone()),
            None => CopyState::Failing(format!("{:.300}", format!("{error:#}"))),
        };
        let mut progress = lock(&self.progress);
        if !progress.obstacles.iter().any(|(_, known)| *known == state) {
            tracing::info!("waiting: {error:#}");
        }
        progress.obstruct(slots, state);
        Ok(())
    }
}

impl Supervisor<'_, '_> {
    fn supervise(&mut self) -> Result<()> {
        let mut looked_at = None::<Instant>;
        while !self.copier.must_stop.load(Ordering::Relaxed) {
            self.collect_ended()?;
            let is_streaming = lock(&self.copier.progress).is_streaming();
            let is_hindered = !self
                .running
                .iter()
                .map(|it| &it.assignment.source.slots)
                .collect::<SlotSet>()
                .eq(&SlotSet::all());
            self.has_tidied &= is_streaming;
            let interval = if is_hindered || is_streaming != self.has_tidied {
                INTERVALS.1
            } else {
                INTERVALS.0
            };
            if looked_at.is_none_or(|time| time.elapsed() >= interval) {
                self.look(is_streaming).or_else(|error| self.copier.note(SlotSet::all(), error))?;
                looked_at = Some(Instant::now());
            }
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn collect_ended(&mut self) -> Result<()> {
        while let Some(place) = self.running.iter().position(|it| it.thread.is_finished()) {
            let Running { assignment, name, began, thread, must_stop } =
                self.running.swap_remove(place);
            let progress = lock(&self.copier.progress).streams.remove(&name);
            let Err(error) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            else {
                continue;
            };
            // A source that drops its replica for being slow would fork again and again.
            let has_synced = progress.is_some_and(|it| !matches!(it.phase, Phase::Connecting));
            if has_synced && !error.is::<Pause>() && !must_stop.load(Ordering::Relaxed) {
                let is_repeated = began < self.backoff.1 + LONGEST_BACKOFF
                    && began.elapsed() < LONGEST_BACKOFF * 5;
                let time = if is_repeated {
                    (self.backoff.0 * 2).clamp(INTERVALS.1, LONGEST_BACKOFF)
                } else {
                    Duration::ZERO
                };
                self.backoff = (time, Instant::now() + time);
            }
            self.copier.note(assignment.source.slots, error)?;
        }
        Ok(())
    }

    fn look(&mut self, is_streaming: bool) -> Result<()> {
        let targets = self.copier.target.primaries().map_err(unavailable)?;
        // Before the source is asked, because it may be gone for good.
        if !is_streaming {
            self.read_wholeness(&targets).map_err(unavailable)?;
        }
        let sources = self.copier.source.primaries();
        lock(&self.copier.progress).is_source_unreachable =
            sources.as_ref().is_err_and(|error| error.is::<Unreachable>());
        let sources = sources?;
        let assignment =
            |source: &Primary| Assignment { source: source.clone(), targets: targets.clone() };
        let wanted: Vec<_> = sources.iter().map(assignment).collect();
        let mut outdated =
            self.running.iter().filter(|it| !wanted.contains(&it.assignment)).peekable();
        if is_streaming && outdated.peek().is_none() {
            return self.tidy(&sources, &targets);
        }
        outdated.for_each(|it| it.must_stop.store(true, Ordering::Relaxed));
        self.wait_until_settled(
            sources.iter().chain(&targets).map(|it| it.slots.clone()).collect(),
        )?;
        if self.empty_slots.is_none() {
            self.empty_slots = Some(self.prepare(&sources, &targets)?);
        }
        for assignment in
            wanted.into_iter().filter(|_| Instant::now() >= self.backoff.1).collect::<Vec<_>>()
        {
            if !self
                .running
                .iter()
                .any(|it| it.assignment.source.slots.overlaps(&assignment.source.slots))
            {
                self.start(assignment);
            }
        }
        Ok(())
    }

    fn read_wholeness(&self, targets: &[Primary]) -> Result<()> {
        let mut is_whole = true;
        for target in targets {
            let found = Checkpoint::read_all(
                &mut self.copier.target.connect(&target.endpoint)?,
                &self.copier.task.id,
            )?;
            is_whole &= checkpoint::is_whole(&target.slots, &found);
        }
        let mut progress = lock(&self.copier.progress);
        progress.is_whole = Some(is_whole || progress.is_streaming());
        progress.was_whole |= is_whole;
        Ok(())
    }

    fn wait_until_settled(&mut self, layout: Vec<SlotSet>) -> Result<()> {
        let settled_at = match self.layout.take() {
            Some((known, settled_at)) if known == layout => settled_at,
            Some(_) => Instant::now() + SETTLING_TIME,
            None => Instant::now(),
        };
        self.layout = Some((layout, settled_at));
        if Instant::now() < settled_at { wait(MOVING_SLOTS) } else { Ok(()) }
    }

    /// Empties targets that have nothing of this copy. Returns the slots that have no keys.
    fn prepare(&mut self, sources: &[Primary], primaries: &[Primary]) -> Result<SlotSet> {
        let copier = self.copier;
        let mut targets = copier.open_targets(primaries, &copier.name)?;
        if targets.iter().any(|target| !target.checkpoints.is_empty()) {
            return Ok(SlotSet::default());
        }
        let keys = targets.iter_mut().map(|target| Ok(target.server.info()?.keys()));
        if keys.sum::<Result<u64>>().map_err(unavailable)? > 0 {
            for source in sources {
                full_copy::check(
                    &mut copier.source.connect(&source.endpoint)?,
                    &mut targets,
                    copier.task.largest_value,
                )?;
            }
        }
        targets.iter_mut().try_for_each(Target::empty).map_err(unavailable)?;
        self.is_first_copy = true;
        Ok(SlotSet::all())
    }

    fn start(&mut self, assignment: Assignment) {
        self.started += 1;
        let (copier, slots) = (self.copier, assignment.source.slots.clone());
        let empty_slots = self.empty_slots.get_or_insert_default();
        let are_targets_empty = slots.difference(empty_slots).is_empty();
        *empty_slots = empty_slots.difference(&slots);
        let (name, must_stop) =
            (format!("{}-{}", copier.name, self.started), Arc::<AtomicBool>::default());
        lock(&copier.progress)
            .streams
            .insert(name.clone(), StreamProgress { slots, phase: Phase::Connecting, keys: 0 });
        let own = (assignment.clone(), name.clone(), must_stop.clone());
        let thread = self.scope.spawn(move || {
            Stream {
                copier,
                assignment: &own.0,
                name: &own.1,
                are_targets_empty,
                must_stop: &own.2,
            }
            .run()
        });
        self.running.push(Running { assignment, name, must_stop, began: Instant::now(), thread });
    }

    /// Deletes the checkpoints of shards that either side no longer has.
    fn tidy(&mut self, sources: &[Primary], targets: &[Primary]) -> Result<()> {
        if std::mem::replace(&mut self.has_tidied, true) {
            return Ok(());
        }
        lock(&self.copier.progress).obstacles.clear();
        for mut target in self.copier.open_targets(targets, &self.copier.name)? {
            let is_current = |it: &Checkpoint| {
                it.slots.overlaps(&target.slots)
                    && sources.iter().any(|source| source.slots == it.slots)
            };
            for stale in target.checkpoints.iter().filter(|it| !is_current(it)) {
                target
                    .server
                    .call(&["FUNCTION", "DELETE", &stale.library_name()])
                    .map_err(unavailable)?;
            }
        }
        Ok(())
    }
}
