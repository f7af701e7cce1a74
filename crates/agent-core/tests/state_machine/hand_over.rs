//! In Replication mode: how agents pass the primary's role on, and find the primary.

use super::*;

pub fn successor() -> KnownPrimary {
    KNOWN.handing_over_to(1).handed_over()
}

/// Member 0-1 as primary.
pub fn primary(known: KnownPrimary, lease_ms: u64, fields: &str) -> SiblingReply {
    let tenure = Tenure { id: "t".into(), promotion: PromotionKind::Takeover, continues: None };
    let agent = AgentStatus {
        known_primary: Some(known),
        tenure: Some(tenure),
        serves_replicas: true,
        own_lease_left_ms: lease_ms,
        ..AgentStatus::default()
    };
    sibling(&format!("{PRIMARY} {fields}"), agent)
}

fn follows(server: &str, sibling: SiblingReply) -> bool {
    let mut pod = Pod::running(replication_mode(), false, standalone(server));
    pod.note_primary(KNOWN);
    pod.sibling = sibling;
    pod.wait(5000);
    pod.did("Follow(10.0.0.2)")
}

#[test]
fn a_server_rejoins_only_a_primary_that_nobody_is_replacing() {
    assert!(follows(DETACHED, primary(successor(), 3000, "")));
    let mut unconfirmed = primary(successor(), 1000, "");
    unconfirmed.agent.as_mut().unwrap().role_unconfirmed = true;
    assert!(!follows(DETACHED, unconfirmed));
}

#[test]
fn a_primary_without_a_lease_is_rejoined_only_if_every_member_answers() {
    for (members, rejoins) in [(2, true), (3, false)] {
        let node = NodeConfig { members, ..replication_mode() };
        let mut pod = Pod::running(node, false, standalone(DETACHED));
        pod.sibling = primary(successor(), 0, "");
        pod.wait(5000);
        assert_eq!(pod.did("Follow(10.0.0.2)"), rejoins);
    }
}

#[test]
fn a_replica_that_the_operator_has_detached_stays_so() {
    assert!(!follows(
        "role:slave master_host:127.0.0.1 master_port:1 master_link_down_since_seconds:1",
        primary(successor(), 3000, "")
    ));
}

#[test]
fn no_agent_has_its_keys_replaced_by_none() {
    let with_keys = format!("{DETACHED} db0:keys=9");
    assert!(follows(&with_keys, primary(successor(), 3000, "db0:keys=1")));
    assert!(!follows(&with_keys, primary(successor(), 3000, "master_replid:other")));
}

#[test]
fn a_primary_steps_down_only_for_a_newer_one() {
    assert!(follows(PRIMARY, primary(successor(), 3000, "")));
    assert!(!follows(PRIMARY, primary(KnownPrimary { primary: 1, ..KNOWN }, 3000, "")));
}

#[test]
fn the_agent_of_a_dead_primary_promotes_its_replica_and_forwards() {
    let mut pod = Pod::with_replica();
    pod.exit(false);
    assert!(pod.did("RouteClients(Hold)") && pod.did("HandOver") && !pod.did("StartServer"));
    pod.server = standalone(DETACHED);
    pod.handle(Event::PromotionEnded(PromotionOutcome::Won));
    assert!(pod.did("RouteClients(Forward(10.0.0.2))") && pod.did("StartServer"));
    assert_eq!(pod.status().known_primary, Some(successor()));
}

#[test]
fn a_new_container_hands_over_only_if_every_member_answers() {
    for (members, hands_over) in [(2, true), (3, false)] {
        let mut pod = Pod::with_replica();
        pod.config.node = NodeConfig { members, ..replication_mode() }.into();
        pod.was_primary = true;
        pod.restart_container();
        assert_eq!(pod.did("HandOver"), hands_over);
    }
}

#[test]
fn a_dead_primary_that_has_been_replaced_promotes_nobody() {
    let mut pod = Pod::with_replica();
    pod.sibling = sibling(
        FOLLOWER,
        AgentStatus {
            known_primary: Some(KnownPrimary { term: 9, ..KNOWN }),
            ..AgentStatus::default()
        },
    );
    pod.exit(false);
    assert!(!pod.did("HandOver") && pod.did("is_detached_replica: true"));
}

#[test]
fn a_switchover_closes_every_connection_before_the_roles_change() {
    let mut pod = Pod::with_replica();
    pod.effects.clear();
    assert!(pod.command(|boot, clock_ms| Command::SwitchOver { boot, clock_ms, candidate: 1 }));
    pod.wait(100);
    pod.handle(Event::PromotionEnded(PromotionOutcome::Won));
    let place = |words| {
        pod.effects.iter().position(|effect| format!("{effect:?}").contains(words)).expect(words)
    };
    assert!(
        ["PauseWrites", "RouteClients(Hold)", "DisconnectClients", "HandOver", "SwapRoles"]
            .map(place)
            .is_sorted()
    );
    // The server has stayed primary here, as when Valkey gives up.
    assert!(pod.did("RouteClients(Direct)") && pod.did("ResumeWrites"));
    assert_eq!(pod.status().known_primary, Some(KNOWN.handing_over_to(1).kept()));
}

#[test]
fn a_replica_that_has_not_caught_up_gets_no_role() {
    let mut pod = Pod::with_replica();
    pod.command(|boot, clock_ms| Command::SwitchOver { boot, clock_ms, candidate: 1 });
    pod.wait(100);
    pod.handle(Event::PromotionEnded(PromotionOutcome::NotWon));
    assert!(pod.did("ResumeWrites") && !pod.did("SwapRoles"));
}

#[test]
fn a_switchover_waits_a_while_for_a_replica_that_is_far_behind() {
    let mut pod = Pod::with_replica();
    pod.server.as_mut().unwrap().info.position.offset = 100 << 20;
    let has_paused = |_: &u32| {
        pod.wait(1000);
        pod.command(|boot, clock_ms| Command::SwitchOver { boot, clock_ms, candidate: 1 });
        pod.did("PauseWrites")
    };
    assert_eq!((0..20).find(has_paused), Some(10));
}

#[test]
fn a_node_that_has_given_up_slots_looks_for_stuck_clients() {
    let mut pod = Pod::running(node_config(), false, Some(clustered(1, PRIMARY)));
    pod.wait(5000);
    assert!(!pod.did("DisconnectStuckClients"));
    pod.server = Some(clustered(2, SYNCED));
    pod.wait(3000);
    assert!(pod.did("DisconnectStuckClients"));
}
