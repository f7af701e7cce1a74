//! Named fault scripts. `safety-rules.txt` has the rule that each fails without.

#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;

use valkey_operator_sim::Scenario;

const FOLDER: &str = "tests/scenarios";

fn holds(name: &str) {
    let path = format!("{FOLDER}/{name}.yaml");
    let scenario: Scenario = serde_yaml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    let outcome = scenario.run();
    let replay = format!("cargo xtask sim --scenario crates/sim/{path}");
    assert_eq!(outcome.violation, None, "{outcome}\n{replay}");
    // Once a limit is gone, its scenario must say so, and then keeps it gone.
    assert_eq!(
        outcome.known_limits,
        BTreeSet::from_iter(scenario.known_limit),
        "{outcome}\n{replay}"
    );
}

macro_rules! scenarios {
    ($($name:ident,)*) => {
        $(#[test]
        fn $name() {
            holds(stringify!($name));
        })*

        #[test]
        fn every_file_is_run() {
            let files = fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
            assert_eq!(BTreeSet::from_iter(files), [$(format!("{}.yaml", stringify!($name))),*].into());
        }
    };
}

scenarios! {
    placeholder,
}
