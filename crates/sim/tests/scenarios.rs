//! Named fault scripts. `safety-rules.txt` has the rule that each fails without. Where later rules make up for that one, it names a unit test.

#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;

use valkey_operator_sim::Scenario;

const FOLDER: &str = "tests/scenarios";

fn holds(name: &str) {
    let path = format!("{FOLDER}/{name}.yaml");
    let scenario = Scenario::read(path.as_ref()).unwrap();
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
    a_blocked_server_of_a_removed_shard_does_not_hold_up_a_move,
    a_busy_primary_in_replication_mode_is_not_replaced,
    a_busy_primary_of_a_single_shard_is_not_replaced,
    a_busy_primary_of_three_shards_is_not_replaced,
    a_cut_off_primary_of_a_single_shard_stops_writing,
    a_dead_primarys_agent_waits_for_a_replica_that_is_stalled,
    a_deleted_pod_may_resume_from_its_volume_where_its_kubelet_is_cut_off,
    a_deleted_single_pod_may_resume_where_its_kubelet_is_cut_off,
    a_hand_over_that_is_half_seen_begins_no_term,
    a_hand_over_that_is_half_seen_detaches_no_replica,
    a_live_node_that_is_listed_as_owner_of_moved_slots_is_not_forgotten,
    a_lost_node_in_replication_mode_is_replaced_in_time,
    a_lost_node_of_a_single_shard_is_replaced_in_time,
    a_lost_node_of_three_shards_is_replaced_in_time,
    a_majority_that_has_just_lost_a_primary_gets_the_time_to_stop,
    a_member_that_the_operator_never_saw_may_outlive_its_pod,
    a_member_that_was_elected_out_of_sight_may_resume_from_its_volume,
    a_new_leader_counts_on_no_fence_that_was_never_seen,
    a_new_replica_finds_a_primary_whose_lease_has_run_out,
    a_partition_that_heals_for_a_moment_leaves_one_writer,
    a_partition_that_heals_just_before_a_takeover_leaves_one_writer,
    a_pod_that_was_deleted_by_force_is_remembered_when_its_member_is_removed,
    a_primary_keeps_its_identity_while_a_replicas_volume_is_unread,
    a_primary_that_dies_while_it_stops_is_still_replaced,
    a_primary_that_is_evicted_before_its_replicas_have_found_it_is_waited_for,
    a_primary_that_is_heard_again_counts_though_it_is_marked_as_failed,
    a_primary_that_knows_of_its_replacement_takes_no_writes,
    a_primary_that_was_replaced_between_two_looks_says_so,
    a_primary_that_was_replaced_in_its_first_import_becomes_a_replica,
    a_primary_that_wins_its_shard_back_with_an_import_is_reported,
    a_promotion_is_reported_before_its_shard_is_drained,
    a_promotion_just_before_a_clean_stop_is_reported,
    a_promotion_that_the_operator_missed_is_reported,
    a_recorded_primary_that_status_never_saw_is_reported_when_the_old_one_is_back,
    a_replaced_primary_at_its_replacements_address_lets_no_replica_in,
    a_replaced_primary_counts_before_status_has_its_failover,
    a_replaced_primary_takes_no_writes_after_a_restart,
    a_replica_is_promoted_by_vote_while_valkey_may_elect_another,
    a_replica_that_copies_another_member_at_a_dead_primarys_address_holds_up_no_failover,
    a_replica_that_crashes_while_its_primary_is_stalled_follows_it_again,
    a_replica_that_has_not_met_every_primary_calls_no_election,
    a_replica_that_is_about_to_be_ready_is_evicted_and_not_deleted,
    a_replica_that_is_promoted_as_it_stops_keeps_its_files,
    a_replica_that_syncs_and_is_promoted_in_its_first_second_leaves_no_trusted_file,
    a_replica_that_was_deleted_by_force_may_keep_a_fence_open,
    a_replica_that_was_read_just_before_its_promotion_is_not_replaced,
    a_rewrite_that_ends_just_before_a_clean_stop_counts,
    a_rolling_update_shows_clients_no_error_behind_a_slow_proxy,
    a_second_deletion_by_force_does_not_hide_the_first,
    a_server_that_lost_its_first_import_is_allowed_to_start,
    a_shard_that_got_its_slots_out_of_sight_is_not_taken_for_new,
    a_spare_whose_volume_a_failover_waits_for_keeps_its_pod,
    a_server_that_is_stuck_from_its_promotion_on_is_killed_and_replaced,
    a_server_that_stalls_as_it_is_promoted_is_not_replaced,
    a_stalled_primary_that_the_operator_cannot_reach_is_not_replaced,
    a_stateful_set_that_is_replaced_keeps_a_pod_that_is_out_of_reach,
    a_stopping_primary_waits_for_a_replica_that_suspects_other_primaries,
    a_stuck_primary_in_replication_mode_is_killed_and_replaced,
    a_stuck_primary_is_killed_though_its_pod_is_being_deleted,
    a_stuck_primary_of_a_single_shard_is_killed_and_replaced,
    a_stuck_primary_of_several_is_killed_though_its_pod_is_being_deleted,
    a_stuck_primary_of_three_shards_is_killed_and_replaced,
    a_stuck_server_with_the_only_copy_is_not_killed,
    a_switchover_that_was_reported_as_lossless_is_corrected,
    a_takeover_gives_no_quorum_back_to_a_stalled_primary,
    a_takeover_whose_primary_is_lost_unseen_is_reported,
    a_write_lease_ends_although_its_agent_has_stalled,
    a_write_lease_runs_out,
    an_agent_promotes_no_replica_that_has_missed_a_move,
    an_agent_whose_replica_wins_no_election_leaves_it_to_the_operator,
    an_election_is_reported_as_a_possible_loss,
    in_replication_mode_a_server_starts_as_a_replica,
    in_replication_mode_a_silent_primary_is_fenced_first,
    in_replication_mode_no_empty_server_is_promoted_while_a_copy_may_return,
    moved_keys_on_a_replicas_volume_are_no_copy,
    new_shards_get_their_votes_a_few_at_a_time,
    no_cluster_hibernates_while_a_replica_is_being_removed,
    no_empty_member_is_promoted_while_a_copy_may_return,
    no_failover_counts_on_a_fence_that_was_never_seen,
    no_member_is_evicted_and_promoted_in_one_plan,
    no_node_is_forgotten_while_a_primary_that_may_have_elected_it_is_away,
    no_node_is_forgotten_while_a_quorum_is_out_of_reach,
    no_replica_copies_an_empty_server,
    no_server_starts_empty_beside_a_spare_that_it_replaced,
    no_takeover_happens_beside_a_primary_that_may_be_writing,
    nobody_is_promoted_beside_a_single_server_that_may_resume,
    of_two_blocked_members_the_one_with_sound_files_starts,
    slots_that_moved_to_a_shard_that_was_lost_at_once_are_reported,
    the_fence_stays_while_a_removed_replica_has_its_volume,
    two_losses_in_one_second_are_both_reported,
    volumes_that_a_failover_waits_for_get_their_pods,
    with_no_api_server_each_killed_primary_hands_over_in_a_single_shard,
    with_no_api_server_each_killed_primary_hands_over_in_replication_mode,
    with_no_operator_a_primary_resumes_from_the_best_copy,
    with_no_operator_a_replica_costs_no_write_in_a_single_shard,
    with_no_operator_a_replica_costs_no_write_in_replication_mode,
    with_no_operator_a_restarted_container_hands_over,
    with_no_operator_a_stopping_primary_hands_over,

    // These say what is still wrong. Whoever removes a limit renames its scenario to what then holds.
    a_flapping_partition_elects_a_replica_beside_its_primary,
    a_partition_in_the_instant_of_a_takeover_leaves_a_quorum_on_both_sides,
    a_primary_that_crashed_empty_beside_a_replica_with_keys_needs_a_person,
    a_primary_that_stalls_while_it_is_cut_off_wakes_beside_its_replacement,
    a_replaced_primary_drops_its_keys_for_one_that_it_never_met,
    a_replica_that_is_elected_without_slots_needs_a_rebuild,
    an_eviction_just_as_the_last_replica_is_removed_loses_writes,
}
