//! The operator with one more stage, which panics on any cluster whose name starts with `panic`.

use std::process::ExitCode;

use valkey_operator::plan::Stage;
use valkey_operator::reconcile::{self, Snapshot, Step, Verdict};

struct Faulty;

impl Stage<Snapshot, Step> for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict> {
        assert!(!snapshot.blueprint.name.starts_with("panic"), "an unlucky name");
        Vec::new()
    }
}

fn main() -> anyhow::Result<ExitCode> {
    Ok(valkey_operator::main(reconcile::pipeline().insert_before("stateful-sets", Faulty)?))
}
