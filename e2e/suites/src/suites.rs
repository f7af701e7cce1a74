mod crashes;
mod diagnosis;
mod disks;
mod formation;
mod install;
mod network;
mod nodes;
mod requests;
mod spec;

use crate::runner::Case;

pub fn all() -> Vec<Case> {
    let suites = [
        formation::cases(),
        spec::cases(),
        diagnosis::cases(),
        crashes::cases(),
        disks::cases(),
        requests::cases(),
        install::cases(),
        network::cases(),
        nodes::cases(),
    ];
    suites.into_iter().flatten().collect()
}
