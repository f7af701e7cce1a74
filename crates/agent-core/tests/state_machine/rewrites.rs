//! Rewrites of the append-only file during a bulk load.

use valkey_operator_contract::DiskUsage;

use super::*;

#[test]
fn rewrites_wait_only_while_keys_come_in_bulk_and_the_volume_has_room() {
    let mut pod = Pod::running(replication_mode(), true, standalone(PRIMARY));
    pod.handle(Event::DiskMeasured(DiskUsage { used_bytes: 100, total_bytes: 1000 }));
    let mut growth_after = |(keys, aof_bytes): (u64, u64)| {
        pod.server = standalone(&format!("{PRIMARY} db0:keys={keys} aof_current_size:{aof_bytes}"));
        pod.wait(2000);
        pod.settings.get("auto-aof-rewrite-percentage").cloned().unwrap_or_default()
    };
    let states = [(900, 9), (90_000, 100), (90_900, 100), (180_000, 300), (270_000, 301)];
    assert_eq!(states.map(&mut growth_after), ["", "0", "100", "0", "100"]);
}
