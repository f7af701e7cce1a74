//! Runs cases: a few at a time, then one by one those that disturb the whole Kubernetes cluster.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use valkey_operator_e2e_contract::is_chosen;

use anyhow::{Result, anyhow, ensure};

use crate::Target;
use crate::harness::{Site, Unsupported, World};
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

/// The cases whose name contains any of the filter's parts between commas. Each part must find one.
pub fn choose(mut cases: Vec<Case>, filter: Option<String>) -> Result<Vec<Case>> {
    let Some(filter) = filter else { return Ok(cases) };
    for part in filter.split(',') {
        ensure!(
            !part.is_empty() && cases.iter().any(|case| case.name.contains(part)),
            "no case's name contains {part:?}"
        );
    }
    cases.retain(|case| is_chosen(&case.name, Some(&filter)));
    Ok(cases)
}

pub fn run(target: Target, cases: Vec<Case>) -> Result<()> {
    let (alone, shared): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.alone);
    let site = Site::connect(target)?;
    let verdicts = Mutex::new(Vec::new());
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
                let verdict = judge(&site, &case.name, case.alone, case.run);
                verdicts.lock().iter_mut().for_each(|all| all.push((case.name.as_str(), verdict)));
                running.fetch_sub(1, Ordering::Relaxed);
            }
        };
        std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
    };
    run_all(shared, SIDE_BY_SIDE);
    run_all(alone, 1);
    let verdicts = verdicts.into_inner().map_err(|_| anyhow!("a worker panicked"))?;
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
        .map(|wanted| Vec::from_iter(verdicts.iter().filter(|it| it.1 == wanted).map(|it| it.0)));
    println!("e2e: {} passed, {} failed, {} skipped", passed.len(), failed.len(), skipped.len());
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

pub fn passes(site: &Site, name: &str, alone: bool, run: impl Fn(&World) -> Result<()>) -> bool {
    judge(site, name, alone, run) != Verdict::Failed
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

fn judge(site: &Site, name: &str, alone: bool, run: impl Fn(&World) -> Result<()>) -> Verdict {
    let began = Instant::now();
    let outcome = World::enter(site, alone).and_then(|world| {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&world)))
            .unwrap_or_else(|_| Err(anyhow!("an assertion failed")));
        if outcome.as_ref().is_err_and(|error| !error.is::<Unsupported>()) {
            world.keep_evidence(name);
        }
        outcome.and(world.leave())
    });
    let (verdict, word, why) = match outcome {
        Ok(()) => (Verdict::Passed, "ok", String::new()),
        Err(error) if error.is::<Unsupported>() => {
            (Verdict::Skipped, "SKIPPED", format!(": {error}"))
        }
        Err(error) => (Verdict::Failed, "FAILED", format!(": {error:#}")),
    };
    println!("{word:7} {name} ({:.0?}){why}", began.elapsed());
    verdict
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(filter: &str) -> Result<Vec<String>> {
        let case = |name: &str| Case { name: name.into(), alone: false, run: |_| Ok(()) };
        let cases = choose(["a::one", "a::two", "b::one"].map(case).into(), Some(filter.into()))?;
        Ok(cases.into_iter().map(|case| case.name).collect())
    }

    #[test]
    fn each_part_of_a_filter_must_choose_a_case() {
        assert_eq!(chosen("two,b::").unwrap(), ["a::two", "b::one"]);
        assert_eq!(chosen("two,tow").unwrap_err().to_string(), "no case's name contains \"tow\"");
        assert!(chosen("two,").is_err());
    }
}
