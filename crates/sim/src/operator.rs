//! The process around the operator's real reconcile: it sees the world late, loses replies, freezes and crashes.

mod observe;

use std::sync::Arc;
use std::time::Duration;
use valkey_operator_contract::timing::{LEADER_GIVE_UP, LEADER_LEASE};

use valkey_operator_api::ValkeyClusterStatus;
use valkey_operator_contract::NodeConfig;
use valkey_operator_reconcile::pass::{Pass, Reconciler, StepError};
use valkey_operator_reconcile::{Pipeline, Step};
use valkey_topology::Operation;

use self::observe::Observation;
use crate::kubernetes::Api;
use crate::recipe::Recipe;
use crate::world::{World, chance};
use crate::{Millis, TICK, Violation};

const LEASE_GIVE_UP: Millis = LEADER_GIVE_UP.as_millis() as Millis;
const LEASE_DURATION: Millis = LEADER_LEASE.as_millis() as Millis;

pub struct Operator {
    pipeline: Pipeline,
    reconciler: Reconciler,
    /// The status in its memory, and the one in the API.
    latest: ValkeyClusterStatus,
    pub stored: ValkeyClusterStatus,
    /// What the watches have delivered.
    cache: Api,
    ends_seen: usize,
    down_until: Millis,
    lease_renewed: Millis,
    /// No reconcile begins before the first, and one begins at the second at the latest.
    paused_until: Millis,
    next_pass: Millis,
    /// What is under way, and when it goes on.
    observing: Option<(Millis, Observation)>,
    pending: Option<(Millis, Pending)>,
    /// That of a former leader, which has frozen.
    abandoned: Option<(Millis, Pending)>,
    /// Whether a fault has struck since the pods were last read.
    is_overtaken: bool,
    pub last_pass: Option<Pass>,
}

/// A plan, and what its steps would write.
pub struct Pending {
    pub pass: Pass,
    pub recipe: Recipe,
    pub secret: Arc<NodeConfig>,
}

type Outcomes<'a> = Vec<(&'a Step, Result<(), StepError>)>;

impl Operator {
    pub fn new(pipeline: Pipeline) -> Self {
        Self {
            pipeline,
            reconciler: Reconciler::default(),
            latest: ValkeyClusterStatus::default(),
            stored: ValkeyClusterStatus::default(),
            cache: Api::default(),
            ends_seen: 0,
            down_until: 0,
            lease_renewed: 0,
            paused_until: 0,
            next_pass: 0,
            observing: None,
            pending: None,
            abandoned: None,
            is_overtaken: false,
            last_pass: None,
        }
    }

    /// An edit of the resource is delivered at once.
    pub fn note_fault(&mut self, is_unplanned: bool) {
        self.is_overtaken |= is_unplanned;
        self.next_pass = 0;
    }

    pub fn is_down(&self, world: &World) -> bool {
        world.now() <= self.down_until
    }

    pub fn tick(&mut self, world: &mut World) -> Result<(), Violation> {
        let now = world.now();
        if let Some((_, pending)) = self.abandoned.take_if(|(due, _)| *due <= now) {
            world.tell("the former leader wakes up");
            self.take_steps(world, &pending, false)?;
        }
        self.keep_lease(world);
        if now < world.operator_returns {
            self.restart(now);
        }
        if world.jitter && world.rng.operator.u16(..400) == 0 {
            self.crash(world);
        }
        if self.is_down(world) {
            // A new process lists everything afresh, and has missed what came and went.
            (self.cache, self.ends_seen, self.next_pass) =
                (world.api.clone(), world.api.ended.len(), 0);
            return Ok(());
        }
        self.watch(world);
        if self.observing.is_none()
            && self.pending.is_none()
            && now >= self.next_pass.max(self.paused_until)
        {
            self.is_overtaken = false;
            self.next_pass = Millis::MAX;
            self.observing = Some(Observation::begin(world, &self.cache, self.latest.clone()));
        }
        if let Some((_, observation)) = self.observing.take_if(|(due, _)| *due <= now) {
            self.plan(world, observation);
        }
        match self.pending.take_if(|(due, _)| *due <= now) {
            Some((_, pending)) => self.apply(world, pending),
            None => Ok(()),
        }
    }

    fn keep_lease(&mut self, world: &mut World) {
        if world.is_api_up() {
            self.lease_renewed = world.now();
        } else if self.is_down(world) {
            self.down_until = self.down_until.max(world.api_returns);
        } else if world.now() - self.lease_renewed >= LEASE_GIVE_UP {
            world.tell("the operator cannot renew its lease, and stands by");
            self.restart(world.api_returns + world.rng.operator.u64(..LEASE_DURATION));
        }
    }

    fn crash(&mut self, world: &mut World) {
        let rng = &mut world.rng.operator;
        let downtime = if chance(rng, 70) { rng.u64(..2000) } else { rng.u64(..25_000) };
        world.tell(format_args!("the operator crashes, for {downtime} ms"));
        self.restart(world.now() + downtime.max(TICK));
    }

    fn restart(&mut self, at: Millis) {
        (self.reconciler, self.latest) = (Reconciler::default(), self.stored.clone());
        (self.observing, self.pending, self.down_until) = (None, None, at);
    }

    /// Each kind has its own watch, and its own lag.
    fn watch(&mut self, world: &mut World) {
        let (cache, api) = (&mut self.cache, &world.api);
        if cache == api || !world.is_api_up() {
            return;
        }
        let mut has_news = false;
        macro_rules! deliver {
            ($($field:ident),*) => {
                if !(world.jitter && chance(&mut world.rng.operator, 40)) {$(
                    has_news |= cache.$field != api.$field;
                    cache.$field.clone_from(&api.$field);
                )*}
            };
        }
        deliver!(pods, ended);
        deliver!(stateful_sets);
        deliver!(pvcs);
        deliver!(nodes);
        deliver!(service);
        cache.unschedulable.clone_from(&api.unschedulable);
        if has_news {
            self.next_pass = 0;
        }
    }

    fn plan(&mut self, world: &mut World, observation: Observation) {
        let (snapshot, recipe, secret) = observation.finish(world);
        let ended = self.cache.ended[self.ends_seen..].iter().map(u64::to_string);
        let pass = self.reconciler.plan(&self.pipeline, snapshot, ended);
        self.ends_seen = self.cache.ended.len();
        let Some(pass) = pass else { return self.next_pass = 0 };
        let (now, freeze) = (world.now(), world.operator_freeze.take_if(|_| !pass.due.is_empty()));
        let pending = Pending { pass, recipe, secret };
        match freeze {
            Some(time) => {
                world.tell(format_args!("the operator freezes for {time} ms"));
                if time < LEASE_GIVE_UP {
                    self.pending = Some((now + time, pending));
                } else {
                    self.restart(now + LEASE_DURATION);
                    self.abandoned = Some((now + time, pending));
                }
            }
            None => {
                let is_slow = world.jitter && chance(&mut world.rng.operator, 15);
                self.pending =
                    Some((now + if is_slow { world.rng.operator.u64(..1000) } else { 0 }, pending));
            }
        }
    }

    fn apply(&mut self, world: &mut World, pending: Pending) -> Result<(), Violation> {
        let Some(outcomes) = self.take_steps(world, &pending, world.jitter)? else {
            self.crash(world);
            return Ok(());
        };
        let now = world.now();
        let conclusion =
            self.reconciler.conclude(&pending.pass, outcomes, Duration::from_millis(now));
        self.paused_until = now + conclusion.pause.as_millis() as Millis;
        self.next_pass =
            self.next_pass.min(self.paused_until + conclusion.requeue_after.as_millis() as Millis);
        world.note_status(&pending.pass.facts, &conclusion.status);
        self.latest = conclusion.status;
        let is_stored = world.is_api_up() && !(world.jitter && chance(&mut world.rng.operator, 30));
        if is_stored && self.stored != self.latest {
            self.stored = self.latest.clone();
            world.note_stored_status(&self.stored);
        }
        self.last_pass = Some(pending.pass);
        Ok(())
    }

    /// `None` if the operator is to crash between two of them.
    fn take_steps<'a>(
        &self,
        world: &mut World,
        pending: &'a Pending,
        may_crash: bool,
    ) -> Result<Option<Outcomes<'a>>, Violation> {
        let (mut outcomes, mut sequences) = (Vec::new(), pending.pass.sequences());
        if world.jitter {
            world.rng.operator.shuffle(&mut sequences);
        }
        let lost = || Err(StepError::Failed("it has timed out".to_owned()));
        for sequence in sequences {
            for planned in sequence {
                let step = &planned.step;
                let [loses_request, loses_reply] =
                    [(); 2].map(|()| world.jitter && chance(&mut world.rng.operator, 3));
                let in_time = pending.pass.check_age(step, Duration::from_millis(world.now()));
                let outcome = in_time
                    .and_then(|()| if loses_request { lost() } else { world.take(pending, step) });
                if outcome.is_ok() && is_worth_telling(step) {
                    world.tell(format_args!("the operator has to {step}: {}", planned.why));
                }
                // No operator can tell a fault just before it removes a replica from one just after.
                if let Some(shard) =
                    loses_a_copy(step).filter(|_| outcome.is_ok() && self.is_overtaken)
                {
                    world.excuse_losses_of(shard);
                }
                world.check()?;
                if may_crash && chance(&mut world.rng.operator, 2) {
                    return Ok(None);
                }
                let outcome = if loses_reply { lost() } else { outcome };
                let has_failed = outcome.is_err();
                outcomes.push((step, outcome));
                if has_failed {
                    break;
                }
            }
        }
        Ok(Some(outcomes))
    }
}

fn loses_a_copy(step: &Step) -> Option<u16> {
    match *step {
        Step::Resize { shard, from, to, .. } if to < from => Some(shard),
        Step::EvictPod { member, .. }
        | Step::DeletePod { member, .. }
        | Step::RetirePvc { member, .. }
        | Step::DeletePvc { member, .. } => Some(member.shard),
        _ => None,
    }
}

fn is_worth_telling(step: &Step) -> bool {
    !matches!(
        step,
        Step::Operate { operation: Operation::Meet { .. } | Operation::Forget(_), .. }
            | Step::Disconnect { .. }
            | Step::RefreshMounts { .. }
    )
}
