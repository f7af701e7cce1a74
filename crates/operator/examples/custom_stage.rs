//! The operator with one more stage, which warns of clusters that keep their data in memory alone.
//!
//! It takes the operator's flags. Steps from such a stage pass the same safety gate as the built-in ones.

use std::process::ExitCode;

use valkey_operator::plan::{Finding, Stage};
use valkey_operator::reconcile::{self, Pipeline, Snapshot, Step, Verdict};

struct WantVolumes;

impl Stage<Snapshot, Step> for WantVolumes {
    fn name(&self) -> &'static str {
        "want-volumes"
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict> {
        if snapshot.blueprint.spec.persistence.is_some() {
            return Vec::new();
        }
        let finding = Finding::new("NoVolumes", "This cluster keeps its data in memory alone");
        vec![Verdict::warn(finding.fix("Set spec.persistence."))]
    }
}

fn pipeline() -> anyhow::Result<Pipeline> {
    Ok(reconcile::pipeline().insert_before("health", WantVolumes)?)
}

fn main() -> anyhow::Result<ExitCode> {
    Ok(valkey_operator::main(pipeline()?))
}

#[test]
fn the_stage_runs_before_health() -> anyhow::Result<()> {
    let names: Vec<_> = pipeline()?.stage_names().collect();
    assert!(names.windows(2).any(|pair| pair == ["want-volumes", "health"]), "{names:?}");
    Ok(())
}
