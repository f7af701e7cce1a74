//! The short tier, which runs before every merge. `--full` runs the other cases too.

use crate::runner::Case;

/// One case or two for each feature. They need nothing that kind lacks, such as volume expansion.
const SHORT: &[&str] = &[
    "addresses::they_outlive_the_pods_and_change_live",
    "autoscaling::shards_grow_with_the_data",
    "backups::from_s3_into_any_layout",
    "bitnami::sentinel",
    "compat::their_manifests_apply_unchanged",
    "copier::a_cluster_follows_another_through_changes_of_both",
    "crashes::killed_primary_of_three_shards",
    "crashes::every_pod_deleted_with_volumes",
    "deploy::a_cluster_that_is_there_gets_the_image_on_every_node",
    "diagnosis::a_pod_that_cannot_be_scheduled",
    "disks::a_damaged_aof_with_a_replica",
    "exposure::node_ports_lead_to_every_shard",
    "exposure::the_policy_works_where_all_else_is_denied",
    "files::the_newest_are_loaded_in_replication_mode",
    "follow::moving_in_over_tls",
    "formation::closed_by_default",
    "gitops::any_order_converges_with_no_drift",
    "incident::top_and_cli_reach_every_shard_that_answers",
    "install::an_upgrade_restarts_nothing",
    "maintenance::a_change_waits_for_the_window",
    "manual::every_example_is_accepted",
    "manual::the_cluster_client_settings_ride_out_failovers",
    "manual::the_tutorial_does_what_it_shows",
    "memory::an_oom_kill_is_named",
    "modules::a_bundle_loads_its_own",
    "network::a_cut_off_primary_of_a_single_shard",
    "nodes::a_power_cut_takes_most_primaries",
    "outages::a_paused_cluster_rides_out_its_faults",
    "platforms::metadata_changes_with_no_restart",
    "platforms::what_admits_the_servers_admits_the_rest",
    "plugin::it_shows_and_operates",
    "removal::an_uninstall_leaves_every_cluster",
    "removal::credentials_last_as_long_as_the_data",
    "replication::the_best_copy_wins_after_each_crash",
    "requests::a_switchover_is_recorded_and_loses_nothing",
    "reshard::up_and_down_with_volumes",
    "restores::in_place_and_back",
    "rolls::an_upgrade_goes_through_and_a_downgrade_does_not",
    "sentinel::it_follows_the_primary",
    "settings::settings_change_live_and_return_to_their_defaults",
    "spec::apply_refuses_bad_values",
    "stalls::a_stuck_primary_in_replication_mode",
    "switchovers::no_error_in_replication_mode",
    "telemetry::the_dashboard_has_data_for_every_query",
    "tls::it_is_turned_on_and_required_live",
    "transfers::a_backup_outlives_its_resources_and_comes_back_from_a_laptop",
    "users::passwords_rotate_in_cluster_mode",
    "volumes::a_hibernated_cluster_wakes_whole",
];

/// The short tier, and the other cases.
pub fn split(cases: Vec<Case>) -> (Vec<Case>, Vec<Case>) {
    cases.into_iter().partition(|case| SHORT.contains(&case.name.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suites;

    #[test]
    fn every_name_is_that_of_a_case() {
        let (short, _) = split(suites::all());
        for name in SHORT {
            assert!(short.iter().any(|case| case.name == *name), "there is no case {name}");
        }
    }

    #[test]
    fn the_upgrade_case_is_in_the_full_tier() {
        let (_, others) = split(suites::all());
        assert!(others.iter().any(|case| case.name == valkey_operator_e2e_contract::UPGRADE_CASE));
    }

    #[test]
    fn the_xtask_knows_which_cases_need_the_clients() {
        let names = suites::all().into_iter().map(|case| case.name);
        let mut expected = valkey_operator_e2e_contract::CLIENT_CASES.to_vec();
        let mut found = Vec::from_iter(names.filter(|name| name.starts_with("clients::")));
        expected.sort_unstable();
        found.sort();
        assert_eq!(found, expected);
    }

    #[test]
    fn every_suite_has_a_case_in_the_short_tier() {
        let suite = |case: &Case| case.name.split("::").next().unwrap().to_owned();
        let (short, others) = split(suites::all());
        // That one's image takes minutes to make.
        for name in others.iter().map(suite).filter(|name| name != "clients") {
            assert!(short.iter().any(|case| suite(case) == name), "{name} has none");
        }
    }
}
