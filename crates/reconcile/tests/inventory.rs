#![cfg(test)]

use serde_json::{Value, json};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Container, Pod, PodError};

fn pod(state: Value, last_state: Value, restarts: u32) -> Pod {
    let status = json!({"name": "valkey", "image": "valkey:9", "imageID": "", "ready": false, "restartCount": restarts, "state": state, "lastState": last_state});
    inventory::pod(
        &serde_json::from_value(json!({"status": {"containerStatuses": [status]}})).unwrap(),
    )
}

#[test]
fn one_kill_is_no_trouble_and_a_series_is() {
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "unrelated log lines"}});
    let once = pod(killed.clone(), json!({}), 0);
    assert_eq!((once.container, once.error), (Container::Ended, None));
    let often = pod(json!({"waiting": {"reason": "CrashLoopBackOff"}}), killed, 2);
    assert_eq!(often.error, Some(PodError::OutOfMemory));
}

#[test]
fn a_pull_error_reads_the_same_during_its_back_off() {
    let waiting = |reason, message| {
        pod(json!({"waiting": {"reason": reason, "message": message}}), json!({}), 0).error
    };
    let backing_off =
        waiting("ImagePullBackOff", "Back-off pulling image \"valkey:9\": ErrImagePull: not found");
    assert!(
        matches!(&backing_off, Some(PodError::ImagePull { message, .. }) if message == "not found")
    );
    assert_eq!(waiting("ErrImagePull", "not found"), backing_off);
}

#[test]
fn the_schedulers_message_ends_with_the_cause() {
    let cause = "0/3 nodes are available: 3 Insufficient cpu.";
    for rest in ["", " preemption: 0/3 nodes", " no new claims to deallocate, preemption: 0/3"] {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "message": format!("{cause}{rest}")});
        let pod = serde_json::from_value(json!({"status": {"conditions": [condition]}})).unwrap();
        assert_eq!(inventory::pod(&pod).error, Some(PodError::Unschedulable(cause.into())));
    }
}

#[test]
fn fields_that_others_add_are_no_drift() {
    let wanted = json!({"ports": [{"port": 1}], "selector": {"a": "b"}});
    assert!(inventory::covers(
        &json!({"ports": [{"port": 2}, {"port": 1, "protocol": "TCP"}], "selector": {"a": "b"}, "ip": "x"}),
        &wanted
    ));
    assert!(!inventory::covers(&json!({"ports": [{"port": 2}], "selector": {"a": "b"}}), &wanted));
}
