//! Runs cases: a few at a time, then one by one those that disturb the whole Kubernetes cluster.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};

use crate::Target;
use crate::harness::{Site, World};
use crate::load;

const SIDE_BY_SIDE: usize = 4;

pub struct Case {
    pub name: String,
    pub alone: bool,
    pub run: fn(&World) -> Result<()>,
}

/// Lists a module's cases. Those after `alone:` get the Kubernetes cluster to themselves.
macro_rules! cases {
    (shared: [$($shared:ident),* $(,)?], alone: [$($alone:ident),* $(,)?] $(,)?) => {
        pub fn cases() -> Vec<$crate::runner::Case> {
            let module = module_path!().rsplit("::").next().unwrap_or_default();
            let case = |name: &str, alone, run| $crate::runner::Case { name: format!("{module}::{name}"), alone, run };
            vec![$(case(stringify!($shared), false, $shared as _),)* $(case(stringify!($alone), true, $alone as _),)*]
        }
    };
}
pub(crate) use cases;

/// Calls `when_quiet` once only the cases that run alone are left.
pub fn run(
    target: Target,
    cases: &[Case],
    filter: Option<&str>,
    when_quiet: impl FnOnce(),
) -> Result<()> {
    let is_chosen = |case: &&Case| {
        filter.is_none_or(|filter| filter.split(',').any(|part| case.name.contains(part)))
    };
    let (alone, shared): (Vec<_>, Vec<_>) =
        cases.iter().filter(is_chosen).partition(|case| case.alone);
    let total = alone.len() + shared.len();
    ensure!(total > 0, "no name contains {:?}", filter.unwrap_or_default());

    let site = Site::connect(target)?;
    let failed = Mutex::new(Vec::new());
    let run_all = |cases: Vec<_>, workers: usize| {
        let (queue, running) = (Mutex::new(cases.into_iter()), AtomicUsize::new(0));
        let admit = || {
            let mut queue = queue.lock().ok()?;
            let case: &Case = queue.next()?;
            // On a slow machine, four heavy cases starve the API server until it stops answering.
            while running.load(Ordering::Relaxed) > 0 && load::is_excessive() {}
            running.fetch_add(1, Ordering::Relaxed);
            Some(case)
        };
        let work = || {
            while let Some(case) = admit() {
                if !passes(&site, &case.name, case.alone, case.run) {
                    failed.lock().iter_mut().for_each(|failed| failed.push(case.name.as_str()));
                }
                running.fetch_sub(1, Ordering::Relaxed);
            }
        };
        std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
    };
    run_all(shared, SIDE_BY_SIDE);
    when_quiet();
    run_all(alone, 1);
    let failed = failed.into_inner().map_err(|_| anyhow!("a worker panicked"))?;
    println!("e2e: {} passed, {} failed", total - failed.len(), failed.len());
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

pub fn passes(site: &Site, name: &str, alone: bool, run: impl Fn(&World) -> Result<()>) -> bool {
    let began = Instant::now();
    let outcome = World::enter(site, alone).and_then(|world| {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&world)))
            .unwrap_or_else(|_| Err(anyhow!("an assertion failed")));
        if outcome.is_err() {
            world.keep_evidence(name);
        }
        outcome.and(world.leave())
    });
    match &outcome {
        Ok(()) => println!("ok      {name} ({:.0?})", began.elapsed()),
        Err(error) => println!("FAILED  {name} ({:.0?}): {error:#}", began.elapsed()),
    }
    outcome.is_ok()
}
