mod backups;
mod crashes;
mod diagnosis;
mod disks;
mod exposure;
mod follow;
mod formation;
mod install;
mod network;
mod nodes;
mod replication;
mod requests;
mod reshard;
mod rolls;
mod settings;
mod spec;
mod tls;
mod users;
mod volumes;

use crate::runner::Case;

pub fn all() -> Vec<Case> {
    let suites = [
        backups::cases(),
        formation::cases(),
        spec::cases(),
        reshard::cases(),
        replication::cases(),
        follow::cases(),
        users::cases(),
        tls::cases(),
        exposure::cases(),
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
