//! A returning replica with a large append-only file.

use valkey_operator_agent_core::{Damage, LARGE_AOF_BYTES};

use super::*;

const STARTS_EMPTY: &str = r#""appendonly": "no""#;
const EMPTY: &str = "aof_enabled:0 master_replid:new";
const SOUND_PRIMARY: &str = "role:master master_repl_offset:9";

/// Its server has died at offset 7 of history `h`, and has been started again.
fn returning(primary: &str, aof_bytes: u64) -> Pod {
    let server = standalone(&format!("{SYNCED} master_repl_offset:7"));
    let mut pod = Pod::running(replication_mode(), true, server);
    pod.wait(20_000);
    (pod.peer, pod.files.aof_bytes) = (sibling(primary, AgentStatus::default()).server, aof_bytes);
    pod.server = standalone(&format!("{DETACHED} {EMPTY}"));
    pod.exit(false);
    pod.wait(0);
    pod
}

#[test]
fn the_file_is_left_unread_only_beside_a_primary_that_has_all_of_it_on_disk() {
    assert!(returning(SOUND_PRIMARY, LARGE_AOF_BYTES).did(STARTS_EMPTY));
    assert!(!returning(SOUND_PRIMARY, LARGE_AOF_BYTES - 1).did(STARTS_EMPTY));
    let flaws = [
        "role:slave",
        "master_repl_offset:6",
        "master_replid:other",
        "loading:1",
        "aof_enabled:0",
        "aof_rewrite_in_progress:1",
        "aof_last_write_status:err",
    ];
    for flaw in flaws {
        let pod = returning(&format!("{SOUND_PRIMARY} {flaw}"), LARGE_AOF_BYTES);
        assert!(pod.did("StartServer") && !pod.did(STARTS_EMPTY), "{flaw}");
    }
}

#[test]
fn the_file_is_replaced_only_once_the_copy_is_whole() {
    let mut pod = returning(SOUND_PRIMARY, LARGE_AOF_BYTES);
    for state in [SYNCING, &format!("{SYNCING} loading:1")] {
        pod.server = standalone(&format!("{state} {EMPTY}"));
        pod.wait(60_000);
    }
    assert!(pod.status().has_unloaded_files && !pod.did("KillServer"));
    assert!(!pod.settings.contains_key("appendonly"));
    assert_eq!(pod.agent.persisted().position.as_ref().map(|it| it.offset), Some(7));

    pod.server = standalone(&format!("{SYNCED} aof_rewrite_in_progress:1"));
    pod.wait(1000);
    assert_eq!(pod.settings["appendonly"], "yes");
    assert!(!pod.status().has_unloaded_files && pod.agent.persisted().aof_behind);
}

#[test]
fn the_file_is_loaded_after_all_if_no_copy_of_its_primary_comes() {
    let with_stranger = format!("{SYNCED} {EMPTY}");
    for (state, wait) in [(DETACHED, 10_500), (PRIMARY, 500), (&with_stranger, 500)] {
        let mut pod = returning(SOUND_PRIMARY, LARGE_AOF_BYTES);
        pod.server = standalone(&format!("{state} {EMPTY}"));
        pod.wait(wait);
        assert!(pod.did("KillServer") && !pod.settings.contains_key("appendonly"), "{state}");
        pod.exit_with(false, Some(Damage::Data));
        pod.wait(1000);
        assert!(!pod.did("SetAside([AppendOnly, Snapshot") && !pod.status().damaged, "{state}");
        assert!(pod.did("StartServer") && !pod.did(STARTS_EMPTY), "{state}");
        assert!(pod.status().has_skipped_load_in_vain && !pod.status().has_unloaded_files);
    }
}
