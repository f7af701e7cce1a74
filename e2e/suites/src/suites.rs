mod crashes;
mod diagnosis;
mod disks;
mod formation;
mod install;
mod network;
mod nodes;
mod requests;
mod reshard;
mod rolls;
mod settings;
mod spec;
mod volumes;

use crate::runner::Case;

pub fn all() -> Vec<Case> {
    let suites = [
        formation::cases(),
        spec::cases(),
        reshard::cases(),
        rolls::cases(),
        settings::cases(),
        volumes::cases(),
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
