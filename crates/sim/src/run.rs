//! One seed: form a cluster, a storm, then a calm.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use valkey_operator_api::{Mode, Request, ValkeyCluster, ValkeyClusterSpec, reason};
use valkey_operator_contract::Phase;
use valkey_operator_plan::{Finding, Severity};
use valkey_operator_reconcile::{Pipeline, Plan, Snapshot, Step, pipeline, pipeline_behind};
use valkey_operator_resources::{Blueprint, DEFAULT_IMAGE, OperatorConfig};

use crate::faults::{CHANGES, PLANNED, UNPLANNED};
use crate::operator::Operator;
use crate::recipe::Recipe;
use crate::valkey::Network;
use crate::world::World;
use crate::{Millis, Rule, Violation};

const STORM: Range<Millis> = 10_000..90_000;
/// How long the plan may take to become empty once faults stop.
const BOUND: Millis = 300_000;
/// How long it must then stay empty. Longer than the operator's slowest timer.
const QUIET: Millis = 35_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub without: Option<Rule>,
    /// Changes the pipeline, as another crate might.
    pub plug_in: Option<fn(Pipeline) -> Pipeline>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub seed: u64,
    pub violation: Option<Violation>,
    pub story: Vec<String>,
}

/// The lowest seed that breaks an invariant, using every processor.
pub fn first_failure(seeds: Range<u64>, setup: &Setup) -> Option<Outcome> {
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let work = || {
        let mut mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < end.load(Ordering::Relaxed));
        let failure = mine
            .find_map(|seed| Some(setup.run(seed)).filter(|outcome| outcome.violation.is_some()))?;
        end.fetch_min(failure.seed, Ordering::Relaxed);
        Some(failure)
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(work))
            .collect();
        let failures = workers.into_iter().filter_map(|worker| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        failures.min_by_key(|outcome| outcome.seed)
    })
}

impl Setup {
    pub fn run(&self, seed: u64) -> Outcome {
        let mut world = world(seed, self.without, |_| ());
        let admit_all =
            |_: &valkey_operator_reconcile::Facts, _: &[&Step], _: &Step| Ok::<(), Finding>(());
        let stages = if world.has(Rule::Gate) { pipeline() } else { pipeline_behind(admit_all) };
        let mut operator = Operator::new(self.plug_in.unwrap_or(|stages| stages)(stages));
        let violation = play(&mut world, &mut operator).err();
        if let Some(plan) = operator.last_plan.filter(|_| violation.is_some()) {
            let servers = world.network.servers.values().map(|server| format!("{server}\n"));
            world.tell(format!("the servers are:\n{}", servers.collect::<String>()));
            world.tell(format_args!("the last plan was:\n{plan}"));
        }
        Outcome { seed, violation, story: world.story }
    }
}

/// What the operator sees of a cluster of this many shards with a replica each, once it has formed.
pub fn settled_snapshot(shards: u16) -> Result<Snapshot, Violation> {
    let (mut world, mut operator) = (
        world(0, None, |spec| (spec.shards, spec.replicas) = (shards, 1)),
        Operator::new(pipeline()),
    );
    while !operator.last_plan.as_ref().is_some_and(Plan::is_settled) {
        tick(&mut world, &mut operator, false, false)?;
        if world.now() > BOUND {
            return Err(Violation::NoConvergence);
        }
    }
    Ok(operator.observe(&world))
}

fn world(seed: u64, without: Option<Rule>, adjust: impl FnOnce(&mut ValkeyClusterSpec)) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut spec = ValkeyClusterSpec::default();
    spec.shards = [1, 1, 2, 2, 3, 3, 4, 5][rng.usize(..8)];
    spec.replicas = [0, 1, 1, 1, 1, 2, 2][rng.usize(..7)];
    if seed % 3 == 2 {
        (spec.mode, spec.shards) = (Mode::Replication, 1);
    }
    adjust(&mut spec);
    let recipe = Recipe { major: rng.u32(8..=9), persistent: rng.bool(), ..Recipe::default() };
    let operator = OperatorConfig {
        cluster_domain: "cluster.local".into(),
        agent_image: "agent".into(),
        default_image: DEFAULT_IMAGE.into(),
        operator_namespace: "operator".into(),
    };
    let blueprint = Blueprint::new(&ValkeyCluster::new("db", spec), operator);
    let mut world = World {
        network: Network::new(rng.u64(..)),
        rng,
        without,
        desired: blueprint.desired_revision(),
        blueprint: Arc::new(blueprint),
        recipe,
        revisions: Default::default(),
        requests: BTreeMap::new(),
        single_pod: false,
        members: 0,
        machines: Default::default(),
        api: Default::default(),
        sandboxes: BTreeMap::new(),
        disks: BTreeMap::new(),
        ledger: Default::default(),
        story: Vec::new(),
        uids: 0,
    };
    world.apply_spec();
    world
}

fn play(world: &mut World, operator: &mut Operator) -> Result<(), Violation> {
    let only_planned_work = world.chance(20);
    let changes = if world.chance(60) { CHANGES } else { &[] };
    let faults = [PLANNED, changes, if only_planned_work { &[] } else { UNPLANNED }].concat();
    let mut has_formed = false;
    let (storm_ends, fault_percent) = (world.rng.u64(STORM) + STORM.start, world.rng.u8(1..8));
    while world.now() < storm_ends {
        // Applications wait for the cluster to form, but the operator may crash from the start.
        has_formed |= operator.stored.shards.iter().all(|shard| shard.primary.is_some())
            && !operator.stored.shards.is_empty();
        if has_formed && world.now() > STORM.start && world.chance(fault_percent) {
            let fault = faults[world.rng.usize(..faults.len())];
            world.strike(fault);
            if !only_planned_work {
                world.excuse_losses();
            }
            if UNPLANNED.contains(&fault) {
                operator.note_fault();
            }
            operator.wake();
        }
        if world.rng.u16(..400) == 0 {
            operator.crash(world);
        }
        tick(world, operator, true, has_formed)?;
    }

    world.tell("the storm is over");
    world.mend();
    world.take_back_bad_changes();
    operator.wake();
    let mut quiet_since = world.now();
    while world.now() - quiet_since < QUIET {
        tick(world, operator, false, false)?;
        if !operator.last_plan.as_ref().is_some_and(Plan::is_settled) {
            quiet_since = world.now();
        }
        if quiet_since > storm_ends + BOUND {
            return Err(Violation::NoConvergence);
        }
        operator.last_plan.iter().for_each(|plan| give_up_damaged_copies(world, plan));
    }
    world.audit(only_planned_work)
}

fn tick(
    world: &mut World,
    operator: &mut Operator,
    stormy: bool,
    writing: bool,
) -> Result<(), Violation> {
    world.network.tick();
    world.note_moves();
    world.run_kubernetes();
    for uid in world.sandboxes.keys().copied().collect::<Vec<_>>() {
        world.write_files(uid);
        world.run_agent(uid);
    }
    world.note_spread();
    world.check()?;
    operator.tick(world, stormy)?;
    if writing && world.chance(50) {
        world.write();
    }
    Ok(())
}

/// The one thing that the operator leaves to a person once every machine is back.
fn give_up_damaged_copies(world: &mut World, plan: &Plan) {
    let shard_to_give_up = |finding: &Finding| {
        let shard: u16 = finding.fix.as_ref()?.split_once("accept-loss=")?.1.parse().ok()?;
        // A damaged copy can also be another shard's last witness.
        let awaits_damaged_witness = world.sandboxes.values().any(|sandbox| {
            sandbox.member.shard != shard
                && sandbox
                    .agent
                    .as_ref()
                    .is_some_and(|agent| agent.status.phase == Phase::StartBlocked)
                && world.disks.get(&sandbox.disk).is_some_and(|disk| disk.damaged)
                && finding.evidence.contains(&world.blueprint.pod_name(sandbox.member))
        });
        let is_own = [reason::START_HELD, reason::LAYOUT_MISMATCH].contains(&finding.reason);
        (is_own || awaits_damaged_witness).then_some(shard)
    };
    let shard = plan.findings_of(Severity::Blocked).find_map(shard_to_give_up);
    if let Some(shard) = shard.filter(|_| !world.requests.contains_key(&Request::AcceptLoss)) {
        world.tell(format_args!("a person accepts the loss of shard {shard}"));
        world.requests.insert(Request::AcceptLoss, shard.to_string());
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.story.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        let verdict = self.violation.map_or("holds every invariant".to_owned(), |violation| {
            format!("fails with {violation:?}")
        });
        write!(
            f,
            "Seed {0} {verdict}. Replay it with: cargo xtask sim --seeds 1 --from {0}",
            self.seed
        )
    }
}
