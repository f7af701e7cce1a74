mod addresses;
mod autoscaling;
mod backups;
mod bitnami;
mod clients;
mod compat;
mod copier;
mod crashes;
mod deploy;
mod diagnosis;
mod disks;
mod exposure;
mod files;
mod follow;
mod formation;
mod gitops;
mod incident;
mod install;
mod maintenance;
mod manual;
mod memory;
mod modules;
mod network;
mod nodes;
mod outages;
mod platforms;
mod plugin;
mod removal;
mod replication;
mod requests;
mod reshard;
mod restores;
mod rolls;
mod sentinel;
mod settings;
mod spec;
mod stalls;
mod switchovers;
mod telemetry;
mod tls;
mod transfers;
mod users;
mod volumes;

use crate::runner::Case;

pub fn all() -> Vec<Case> {
    let suites = [
        backups::cases(),
        transfers::cases(),
        formation::cases(),
        spec::cases(),
        reshard::cases(),
        plugin::cases(),
        incident::cases(),
        compat::cases(),
        gitops::cases(),
        telemetry::cases(),
        manual::cases(),
        replication::cases(),
        follow::cases(),
        copier::cases(),
        bitnami::cases(),
        restores::cases(),
        users::cases(),
        addresses::cases(),
        sentinel::cases(),
        modules::cases(),
        clients::cases(),
        tls::cases(),
        exposure::cases(),
        rolls::cases(),
        settings::cases(),
        volumes::cases(),
        files::cases(),
        removal::cases(),
        diagnosis::cases(),
        crashes::cases(),
        stalls::cases(),
        switchovers::cases(),
        outages::cases(),
        memory::cases(),
        disks::cases(),
        requests::cases(),
        maintenance::cases(),
        autoscaling::cases(),
        platforms::cases(),
        install::cases(),
        deploy::cases(),
        network::cases(),
        nodes::cases(),
    ];
    suites.into_iter().flatten().collect()
}
