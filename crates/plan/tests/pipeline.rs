use valkey_operator_plan::{Finding, Lane, Pipeline, STAGE_PANICKED, Severity, Stage, Verdict};

struct Fixed(&'static str, Lane, fn() -> Verdict<u8>);

impl Stage<(), u8> for Fixed {
    fn name(&self) -> &'static str {
        self.0
    }

    fn lane(&self) -> Lane {
        self.1
    }

    fn plan(&self, (): &()) -> Vec<Verdict<u8>> {
        vec![self.2()]
    }
}

fn no_step_twice() -> Pipeline<(), u8> {
    Pipeline::new(|(): &(), admitted: &[&u8], step: &u8| match admitted.contains(&step) {
        true => Err(Finding::new("Twice", "Already planned")),
        false => Ok(()),
    })
}

#[test]
fn a_waiting_disruptive_stage_holds_its_lane_but_not_repairs() {
    let plan = no_step_twice()
        .then(Fixed("first", Lane::Disruptive, || {
            Verdict::wait(Finding::new("Busy", "Still busy"))
        }))
        .then(Fixed("second", Lane::Disruptive, || Verdict::act(1, "wanted")))
        .then(Fixed("repair", Lane::Repair, || Verdict::act(2, "broken")))
        .plan(&());
    assert_eq!(plan.to_string(), "repair: 2 (broken)\nfirst: Waiting Busy: Still busy.\n");
}

#[test]
fn a_blocked_disruptive_stage_frees_the_lane() {
    let plan = no_step_twice()
        .then(Fixed("first", Lane::Disruptive, || {
            Verdict::blocked(Finding::new("No", "Never").fix("Revert."))
        }))
        .then(Fixed("second", Lane::Disruptive, || Verdict::act(1, "wanted")))
        .plan(&());
    assert_eq!(plan.to_string(), "second: 1 (wanted)\nfirst: Blocked No: Never. Revert.\n");
}

#[test]
fn the_gate_reviews_inserted_stages_too() {
    let pipeline = no_step_twice().then(Fixed("own", Lane::Repair, || Verdict::act(1, "a")));
    let pipeline = pipeline
        .insert_before("own", Fixed("plug-in", Lane::Repair, || Verdict::act(1, "b")))
        .unwrap();
    assert_eq!(
        pipeline.plan(&()).to_string(),
        "plug-in: 1 (b)\nown: Waiting Twice: Already planned.\n"
    );
}

#[test]
fn inserting_before_an_unknown_stage_lists_the_known_ones() {
    let stage = || Fixed("own", Lane::Repair, || Verdict::act(1, "a"));
    let error = no_step_twice().then(stage()).insert_before("typo", stage()).err().unwrap();
    assert_eq!(error.to_string(), "no stage is called \"typo\"; the stages are own");
}

#[test]
fn a_panic_blocks_only_its_own_stage() {
    let plan = no_step_twice()
        .then(Fixed("buggy", Lane::Repair, || panic!("boom")))
        .then(Fixed("repair", Lane::Repair, || Verdict::act(2, "broken")))
        .plan(&());
    let finding = plan.findings_of(Severity::Blocked).next().unwrap();
    assert_eq!(
        (finding.reason, finding.evidence.as_str()),
        (STAGE_PANICKED, "Stage buggy panicked: boom")
    );
    assert_eq!(plan.steps.len(), 1);
}
