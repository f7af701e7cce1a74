//! The fixtures are replies and files from real servers.
#![cfg(test)]

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use valkey_topology::{ClusterNodes, Info, Liveness, OpenSlot, Role, Version};

fn folder() -> PathBuf {
    // Tests run in their package's folder, and a cached build may be from another clone.
    PathBuf::from("tests/fixtures")
}

fn text(name: &str) -> String {
    fs::read_to_string(folder().join(name)).unwrap()
}

fn nodes(name: &str) -> ClusterNodes {
    text(name).parse().unwrap()
}

#[test]
fn every_fixture_parses_to_one_entry_a_line_however_it_was_saved() {
    let files: Vec<_> = fs::read_dir(folder())
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(files.len(), 24);
    for name in files {
        let lines = text(&name)
            .lines()
            .filter(|line| line.contains('@') && !line.contains("handshake"))
            .count();
        assert_eq!(nodes(&name).all().count(), lines, "{name}");
        assert_eq!(
            format!("\u{feff}{}\r\n", text(&name).replace('\n', "\r\n")).parse(),
            Ok(nodes(&name)),
            "{name}"
        );
    }
}

#[test]
fn addresses() {
    let address = |name| nodes(name).myself().address.clone();
    assert_eq!(address("ipv6.txt").ip, "fd00::1".parse().ok());
    assert_eq!(
        (address("fresh-empty-ip.txt").ip, address("fresh-empty-ip.txt").port),
        (None, 6379)
    );
    assert_eq!(
        address("nodes-conf-file-tls-hostnames.txt").hostname.as_deref(),
        Some("n0.svc.invalid")
    );
    assert_eq!(address("nodes-conf-file-announce-client.txt").hostname, None);
    assert!(nodes("handshake.txt").is_meeting("127.0.0.200".parse().unwrap()));
}

#[test]
fn flags() {
    let count =
        |name, liveness| nodes(name).peers().filter(|entry| entry.liveness == liveness).count();
    assert_eq!(count("all-ips-changed-pfail.txt", Liveness::Suspected), 5);
    assert_eq!(count("fail-whole-shard.txt", Liveness::Failed), 2);
    assert!(nodes("fail-but-connected-ips-swapped.txt").peers().all(|entry| entry.connected));
    let lone = nodes("pfail-no-quorum-1-shard.txt");
    assert_eq!(lone.myself().role, Role::Replica(lone.owners().next().map(|primary| primary.id)));
}

#[test]
fn slots_and_markers() {
    assert_eq!(nodes("nofailover-single-slots-gaps.txt").myself().slots.len(), 5459);
    assert!(
        matches!(nodes("migrating-marker.txt").myself().open_slots[..], [OpenSlot::Migrating { slot, .. }] if slot.number() == 100)
    );
    assert!(matches!(
        nodes("importing-marker.txt").myself().open_slots[..],
        [OpenSlot::Importing { .. }]
    ));
}

#[test]
fn errors_say_what_was_expected() {
    let error = |from, to| {
        text("ipv6.txt").replace(from, to).parse::<ClusterNodes>().unwrap_err().to_string()
    };
    assert_eq!(error("0-8191", "0-16384"), "expected a slot from 0 to 16383, found \"16384\"");
    assert!(error("myself,", "").starts_with("expected a line flagged myself"));
    assert!(
        "redis_version:7.2.4".parse::<Info>().unwrap_err().to_string().contains("valkey_version")
    );
}

#[test]
fn info_counts_only_the_syncs_that_replicas_were_granted() {
    let text = "valkey_version:9.1.0\nrun_id:r\nmaster_replid:h\ncmdstat_sync:calls=5\n\
                cmdstat_psync:calls=9,usec=80,usec_per_call=8.89,rejected_calls=4,failed_calls=2";
    assert_eq!(text.parse::<Info>().unwrap().sync_requests, 7);
}

#[test]
fn one_module_can_rule_out_atomic_migration() {
    let is_atomic = |modules: &str| {
        let text = format!("valkey_version:9.1.0\nrun_id:r\nmaster_replid:h\n{modules}");
        text.parse::<Info>().unwrap().migrates_atomically()
    };
    let lua =
        "module:name=lua,ver=1,options=[handle-repl-async-load|handle-atomic-slot-migration]\n";
    assert!(is_atomic("") && is_atomic(lua));
    assert!(!is_atomic(&format!("module:name=old,ver=1,options=[]\n{lua}")));
}

#[test]
fn a_format_can_change_with_a_minor_version() {
    let reads = |reader: &str, writer: &str| {
        reader.parse::<valkey_topology::Version>().unwrap().reads(writer.parse().unwrap())
    };
    assert!(reads("8.0.1", "8.1.4") && reads("9.0.3", "9.1.0") && reads("9.2.0", "9.2.5"));
    assert!(!reads("8.1.4", "9.0.0") && !reads("9.1.0", "9.2.0") && !reads("9.2.0", "9.3.0"));
}

#[test]
fn info_tells_a_replica_that_never_synced_from_one_that_lost_its_primary() {
    let replica = |down| {
        let head = "valkey_version:9.1.0\r\nrun_id:r\r\nmaster_replid:h\r\nrole:slave\r\nmaster_link_status:down\r\n";
        format!(
            "{head}master_link_down_since_seconds:{down}\r\ndb0:keys=3,expires=1\r\ndb12:keys=4\r\n"
        )
        .parse::<Info>()
        .unwrap()
    };
    assert!(!replica(-1).is_synced_replica());
    assert!(replica(7).is_synced_replica() && !replica(7).is_linked_replica());
    assert_eq!((replica(7).version, replica(7).keys), (Version(9, 1, 0), 7));
}

proptest! {
    #[test]
    fn damaged_input_never_panics(at in 0..1400usize, removed in 0..60usize, inserted in ".{0,12}") {
        let mut damaged = text("nodes-conf-file-announce-client.txt");
        damaged.replace_range(at..damaged.len().min(at + removed), &inserted);
        let _ = (damaged.parse::<ClusterNodes>(), damaged.parse::<Info>());
    }
}
