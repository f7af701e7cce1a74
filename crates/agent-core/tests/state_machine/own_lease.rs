//! When a primary of a single shard may write with no replica and no operator.

use super::*;

const ALONE: &str = "role:master cmdstat_psync:calls=1";

fn is_fence_open(pod: &Pod) -> bool {
    pod.fence_open_until > pod.elapsed
}

/// Its replica's link closes, and that member then answers so.
fn after_replica_leaves(sibling: SiblingReply) -> Pod {
    let mut pod = Pod::with_replica();
    (pod.server, pod.sibling) = (standalone(ALONE), sibling);
    pod.wait(20_000);
    pod
}

#[test]
fn a_primary_whose_replica_is_dead_writes_on() {
    let mut pod = after_replica_leaves(refused());
    pod.sibling = silence();
    pod.wait(600_000);
    assert!(is_fence_open(&pod));
    assert!(is_fence_open(&after_replica_leaves(sibling(DETACHED, AgentStatus::default()))));
}

#[test]
fn a_replica_that_has_left_with_its_copy_closes_the_fence() {
    assert!(!is_fence_open(&after_replica_leaves(silence())));
    let detached_by_operator =
        "role:slave master_host:127.0.0.1 master_port:1 master_link_down_since_seconds:1";
    assert!(!is_fence_open(&after_replica_leaves(sibling(
        detached_by_operator,
        AgentStatus::default()
    ))));
}

#[test]
fn a_replica_that_dies_after_the_lease_has_ended_may_have_been_promoted() {
    let mut pod = after_replica_leaves(silence());
    pod.sibling = refused();
    pod.wait(5000);
    assert!(!is_fence_open(&pod));
}

#[test]
fn a_refusal_beside_an_open_link_proves_no_death() {
    let mut pod = Pod::with_replica();
    pod.sibling = refused();
    for lag in 2..20 {
        pod.server = standalone(&format!("{ALONE} slave0:ip=10.0.0.2,state=online,lag={lag}"));
        pod.wait(1000);
    }
    assert!(!is_fence_open(&pod));
}

#[test]
fn a_replica_that_came_and_went_unseen_closes_the_fence() {
    let mut pod = after_replica_leaves(refused());
    (pod.server, pod.sibling) = (standalone("role:master cmdstat_psync:calls=2"), silence());
    pod.wait(5000);
    assert!(!is_fence_open(&pod));
}

#[test]
fn a_new_primary_counts_on_no_member_that_it_has_not_heard_from() {
    let mut pod = Pod::running(replication_mode(), false, standalone(SYNCED));
    (pod.server, pod.sibling) = (standalone(PRIMARY), silence());
    assert!(is_fence_open(&pod), "a replica's fence is open before its promotion");
    pod.wait(5000);
    assert!(!is_fence_open(&pod));
}
