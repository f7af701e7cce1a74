//! Stalls, `maxclients` and stale reads.

use super::*;

#[test]
fn a_frozen_machine_does_not_get_its_server_killed() {
    let mut pod = Pod::with_replica();
    pod.is_stalled = true;
    pod.wait(600);
    pod.elapsed += Duration::from_secs(300);
    pod.wait(2000);
    assert!(pod.did("Stalled") && !pod.did("KillServer"));
    pod.wait(30_000);
    assert!(pod.did("KillServer"));
}

#[test]
fn nobody_waits_for_a_killed_server_that_does_not_exit() {
    let mut pod = Pod::with_replica();
    pod.is_stalled = true;
    pod.wait(32_000);
    assert!(pod.did("KillServer") && pod.status().tenure.is_some());
    pod.wait(5000);
    pod.effects.clear();
    pod.wait(2000);
    assert!(!pod.did("Stalled") && pod.status().tenure.is_none() && pod.status().stall.is_none());
}

#[test]
fn a_server_is_not_killed_while_it_writes_its_last_snapshot() {
    let mut pod = Pod::with_replica();
    pod.sibling = SiblingReply { agent: None, ..pod.sibling };
    pod.handle(Event::Terminate);
    pod.wait(10_000);
    pod.is_stalled = true;
    pod.wait(40_000);
    assert!(pod.did("TerminateServer") && !pod.did("KillServer"));
}

#[test]
fn room_is_made_for_a_moment_and_only_on_request() {
    let full =
        |limit: u64| standalone(&format!("{PRIMARY} connected_clients:40 maxclients:{limit}"));
    let mut pod = Pod::running(replication_mode(), false, full(40));
    assert_eq!(
        (pod.status().exhausted_client_limit, pod.settings.get("maxclients")),
        (Some(40), None)
    );
    pod.command(|boot, clock_ms| Command::MakeRoom { boot, clock_ms });
    assert_eq!(pod.settings["maxclients"], "1040");
    pod.server = full(1040);
    pod.wait(2500);
    assert!(pod.settings["maxclients"] == "40" && pod.did("DisconnectNewcomers"));
    pod.server = full(200);
    pod.wait(500);
    assert_eq!(pod.status().exhausted_client_limit, None);
}

#[test]
fn a_replica_without_a_primary_disconnects_its_readers() {
    let mut pod = Pod::running(replication_mode(), false, standalone(SYNCED));
    pod.wait(60_000);
    pod.server = standalone(
        "role:slave master_host:10.0.0.2 master_port:6380 master_link_down_since_seconds:1",
    );
    pod.wait(10_000);
    assert!(!pod.did("DisconnectClients"));
    pod.wait(4000);
    assert!(pod.did("DisconnectClients"));
}

#[test]
fn a_primary_that_is_being_cut_off_ends_its_imports() {
    let importing = |clock_ms: u64| {
        let source = "3".repeat(40);
        let nodes = nodes(1).replacen("0-16383", &format!("0-99 [100-<-{source}]"), 1)
            + &format!("{source} 10.0.0.3:6379@16379 master - 0 0 3 connected 100-16383\n");
        let info = info(&format!("cluster_state:ok server_time_usec:{}", clock_ms * 1000));
        Pod::running(
            node_config(),
            false,
            Some(NodeView::new([10, 0, 0, 1].into(), info, nodes.parse().unwrap())),
        )
    };
    assert!(!importing(1000).did("CloseImports") && importing(1600).did("CloseImports"));
}
