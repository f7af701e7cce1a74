//! One scenario: form a cluster, a storm, then a calm.

use std::collections::BTreeSet;
use std::fmt;

use valkey_operator_api::{Mode, Request, ValkeyClusterStatus, condition, reason};
use valkey_operator_contract::{MemberId, Phase};
use valkey_operator_plan::{Finding, Severity};
use valkey_operator_reconcile::{Pipeline, Plan, Snapshot, pipeline};

use crate::faults::UNPLANNED;
use crate::operator::Operator;
use crate::world::World;
use crate::{Cluster, Fault, KnownLimit, Millis, Scenario, Violation};

/// How long the cluster may take to form, and the plan to become empty once faults stop.
const BOUND: Millis = 300_000;
/// How long it must then stay empty. Longer than the operator's slowest timer.
const QUIET: Millis = 35_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub violation: Option<Violation>,
    pub known_limits: BTreeSet<KnownLimit>,
    pub story: Vec<String>,
}

struct Run {
    world: World,
    operator: Operator,
}

impl Scenario {
    pub fn run(&self) -> Outcome {
        self.run_with(pipeline())
    }

    /// With other stages or another gate, as another crate might have.
    pub fn run_with(&self, pipeline: Pipeline) -> Outcome {
        let mut run =
            Run { world: World::new(self.cluster, self.seed), operator: Operator::new(pipeline) };
        let violation = run.play(self).err();
        let Run { mut world, operator } = run;
        if let Some(pass) = operator.last_pass.filter(|_| violation.is_some()) {
            let servers = world.network.servers.values().map(|server| format!("{server}\n"));
            world.tell(format!("the servers are:\n{}", servers.collect::<String>()));
            world.tell(format_args!("the last plan was:\n{}", pass.plan));
        }
        Outcome { violation, known_limits: world.ledger.known_limits, story: world.story }
    }
}

/// What the operator sees of a cluster with a replica in each shard, once it has formed.
pub fn settled_snapshot(mode: Mode, shards: u16) -> Result<Snapshot, Violation> {
    let cluster = Cluster { mode, shards, replicas: 1, valkey: 9, volumes: false, sentinel: false };
    settled_snapshot_of(cluster)
}

pub fn settled_snapshot_of(cluster: Cluster) -> Result<Snapshot, Violation> {
    let mut run = Run { world: World::new(cluster, 0), operator: Operator::new(pipeline()) };
    // Real nodes of a large cluster send little but the pings that are due, and the model would be slow otherwise.
    if cluster.shards > 12 {
        run.world.network.gossip_percent = 0;
    }
    run.until(|run| run.plan().is_some_and(Plan::is_settled))?;
    Ok(run.operator.last_pass.ok_or(Violation::NoConvergence)?.facts.into_snapshot())
}

impl Run {
    fn play(&mut self, scenario: &Scenario) -> Result<(), Violation> {
        // Applications wait for the cluster to form, but the operator may crash from the start.
        self.world.jitter = scenario.jitter;
        self.until(|run| {
            let shards = &run.operator.stored.shards;
            !shards.is_empty() && shards.iter().all(|shard| shard.primary.is_some())
        })?;
        self.storm(scenario)?;
        self.calm()?;
        self.world.audit(scenario.has_only_planned_work())?;
        let harm = self.world.clients.harm;
        let Some(most) = scenario.at_most else { return Ok(()) };
        self.world.tell(format_args!("the clients met {harm:?}"));
        if harm.is_within(most) { Ok(()) } else { Err(Violation::TooMuchHarm) }
    }

    fn storm(&mut self, scenario: &Scenario) -> Result<(), Violation> {
        let began = self.world.now();
        let mut strikes = scenario.faults.iter().peekable();
        while self.world.now() < began + scenario.storm_ends {
            while let Some(strike) = strikes.next_if(|strike| began + strike.at <= self.world.now())
            {
                self.world.strike(strike);
                if !scenario.has_only_planned_work() {
                    self.world.excuse_losses();
                }
                self.operator.note_fault(UNPLANNED.contains(&strike.fault));
            }
            self.tick()?;
            self.world.write();
            if scenario.at_most.is_some()
                && scenario.faults.first().is_some_and(|first| began + first.at < self.world.now())
            {
                self.world.note_harm();
            }
            self.world.network.promotions = 0;
        }
        Ok(())
    }

    fn calm(&mut self) -> Result<(), Violation> {
        self.world.tell("the storm is over");
        self.world.jitter = false;
        self.world.mend();
        self.world.take_back_bad_changes();
        self.operator.note_fault(false);
        self.settle()?;
        if self.world.blueprint.spec.maintenance_window.is_some() {
            self.world.change(Fault::CloseWindow, 0);
            self.settle()?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Violation> {
        let began = self.world.now();
        let mut quiet_since = began;
        while self.world.now() - quiet_since < QUIET {
            self.tick()?;
            if !self.plan().is_some_and(Plan::is_settled) || self.operator.is_down(&self.world) {
                quiet_since = self.world.now();
            }
            if quiet_since > began + BOUND {
                return Err(Violation::NoConvergence);
            }
            if let Some(pass) = &self.operator.last_pass {
                give_up_damaged_copies(&mut self.world, &pass.plan);
            }
            rebuild_only_member_with_keys(&mut self.world, &self.operator.stored);
        }
        Ok(())
    }

    fn until(&mut self, holds: impl Fn(&Self) -> bool) -> Result<(), Violation> {
        while !holds(self) {
            self.tick()?;
            if self.world.now() > BOUND {
                return Err(Violation::NoConvergence);
            }
        }
        Ok(())
    }

    fn plan(&self) -> Option<&Plan> {
        self.operator.last_pass.as_ref().map(|pass| &pass.plan)
    }

    fn tick(&mut self) -> Result<(), Violation> {
        let world = &mut self.world;
        world.note_disturbances();
        world.wake_stalled_servers();
        world.network.tick();
        world.note_moves();
        world.run_kubernetes();
        for uid in world.sandboxes.keys().copied().collect::<Vec<_>>() {
            world.write_files(uid);
            world.run_agent(uid);
        }
        if world.crash_after_sync() {
            world.excuse_losses();
            self.operator.note_fault(true);
        }
        world.note_spread();
        world.check()?;
        self.operator.tick(world)
    }
}

/// The operator leaves this to a person, like the next. They do as status says.
fn give_up_damaged_copies(world: &mut World, plan: &Plan) {
    let shard_to_give_up = |finding: &Finding| {
        let shard: u16 = finding.fix.as_ref()?.split_once("accept-loss=")?.1.parse().ok()?;
        // A damaged copy can also be another shard's last record of who had its slots.
        let awaits_damaged_pod = world.sandboxes.values().any(|sandbox| {
            sandbox.member.shard != shard
                && sandbox.agent.as_ref().is_some_and(|agent| {
                    agent.core.status(world.clock(agent)).phase == Phase::StartBlocked
                })
                && world.disks.get(&sandbox.disk).is_some_and(|disk| disk.damaged)
                && finding.evidence.contains(&world.blueprint.pod_name(sandbox.member))
        });
        let is_own = [reason::START_HELD, reason::LAYOUT_MISMATCH].contains(&finding.reason);
        (is_own || awaits_damaged_pod).then_some(shard)
    };
    let shard = plan.findings_of(Severity::Blocked).find_map(shard_to_give_up);
    let mut blockers = plan.findings_of(Severity::Blocked);
    if let Some((why, pod)) = blockers
        .find_map(|it| Some((it.reason, it.fix.as_ref()?.split_once("rebuild=")?.1)))
        .filter(|(why, _)| [reason::START_HELD, reason::LAYOUT_MISMATCH].contains(why))
    {
        if why == reason::LAYOUT_MISMATCH {
            world.ledger.known_limits.insert(KnownLimit::KeysWithoutSlots);
        }
        request_rebuild(world, pod.to_owned());
    }
    if let Some(shard) = shard.filter(|_| !world.requests.contains_key(&Request::AcceptLoss)) {
        world.tell(format_args!("a person accepts the loss of shard {shard}"));
        world.requests.insert(Request::AcceptLoss, shard.to_string());
    }
}

fn rebuild_only_member_with_keys(world: &mut World, status: &ValkeyClusterStatus) {
    let stalled = status.conditions.iter().find(|it| it.type_ == condition::STALLED);
    let Some(stalled) = stalled.filter(|it| it.reason == reason::UNSAFE_STEP) else { return };
    let is_named = |member: &&MemberId| stalled.message.contains(&format!("{member}: it has keys"));
    if let Some(&member) = world.api.pods.keys().find(is_named) {
        world.ledger.known_limits.insert(KnownLimit::KeysOnlyOnReplica);
        request_rebuild(world, world.blueprint.pod_name(member));
    }
}

fn request_rebuild(world: &mut World, pod: String) {
    world.tell(format_args!("a person has {pod} rebuilt"));
    world.requests.insert(Request::Rebuild, pod);
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.story.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        match self.violation {
            Some(violation) => write!(f, "It fails with {violation:?}."),
            None if self.known_limits.is_empty() => f.write_str("It holds every invariant."),
            None => write!(
                f,
                "It holds every invariant but for the known limits {:?}.",
                self.known_limits
            ),
        }
    }
}
