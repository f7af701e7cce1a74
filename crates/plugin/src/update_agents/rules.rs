//! Whether a cluster may be restarted for its agents, and when that is done.

use kube::ResourceExt;
use valkey_operator_api::{Request, ValkeyCluster, condition};

use crate::session::{self, is_ready, is_stalled, outdated_agents};

/// Why it is to be left alone.
pub fn obstacle(cluster: &ValkeyCluster, ignores_window: bool) -> Option<String> {
    let maintenance = cluster.status.as_ref().and_then(|status| status.maintenance.as_ref());
    let next_window = maintenance.and_then(|it| it.next_window.as_ref());
    Some(match () {
        () if outdated_agents(cluster) == 0 => "it has no old agents any more".to_owned(),
        () if cluster.spec.paused => "it is paused".to_owned(),
        () if cluster.spec.hibernated => "it is hibernated".to_owned(),
        () if has_request(cluster) => "another restart has been requested".to_owned(),
        () if !is_ready(cluster) => {
            let ready = session::condition(cluster, condition::READY);
            let reason = ready.filter(|it| it.status != "True").map(|it| &it.reason[..]);
            format!("it is not Ready ({})", reason.unwrap_or("its spec has just changed"))
        }
        () => format!(
            "its maintenance window opens at {}, and --now was not passed",
            next_window.filter(|_| !ignores_window)?.0
        ),
    })
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    UnderWay,
    Done,
    Stalled,
}

/// A cluster is still Ready for a moment after the request, so that alone proves nothing.
pub fn progress(cluster: &ValkeyCluster) -> Progress {
    match () {
        () if is_stalled(cluster) => Progress::Stalled,
        () if is_ready(cluster) && outdated_agents(cluster) == 0 && !has_request(cluster) => {
            Progress::Done
        }
        () => Progress::UnderWay,
    }
}

fn has_request(cluster: &ValkeyCluster) -> bool {
    cluster.annotations().contains_key(Request::Restart.annotation())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn condition(kind: &str, status: &str) -> Value {
        json!([{"type": kind, "status": status, "reason": "Why", "message": "", "observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z"}])
    }

    /// Ready and with old agents, but for these fields.
    fn cluster(changes: &[(&str, &str, Value)]) -> ValkeyCluster {
        let status = json!({"outdatedAgents": 2, "conditions": condition("Ready", "True")});
        let mut cluster = json!({"metadata": {"generation": 1}, "spec": {}, "status": status});
        changes.iter().for_each(|(part, field, value)| cluster[part][field] = value.clone());
        from_value(cluster).unwrap()
    }

    fn request() -> (&'static str, &'static str, Value) {
        ("metadata", "annotations", json!({Request::Restart.annotation(): "all"}))
    }

    #[test]
    fn now_overrides_the_window_and_no_other_obstacle() {
        let obstacles = [
            (("spec", "paused", json!(true)), "paused"),
            (("spec", "hibernated", json!(true)), "hibernated"),
            (("status", "conditions", condition("Ready", "False")), "not Ready (Why)"),
            (("metadata", "generation", json!(2)), "just changed"),
            (("status", "outdatedAgents", json!(0)), "no old agents"),
            (request(), "another restart"),
        ];
        for (change, why) in obstacles {
            assert!(obstacle(&cluster(&[change]), true).unwrap().contains(why), "{why}");
        }
        let window = |status| cluster(&[("status", "maintenance", status)]);
        let closed = window(json!({"nextWindow": "2030-01-05T02:00:00Z"}));
        assert!(obstacle(&closed, false).unwrap().contains("opens at 2030-01-05T02:00:00Z"));
        assert_eq!(obstacle(&closed, true), None);
        assert_eq!(obstacle(&window(json!({})), false), None);
        assert_eq!(obstacle(&cluster(&[]), false), None);
    }

    #[test]
    fn it_is_done_once_it_is_ready_with_new_agents() {
        let updated = || ("status", "outdatedAgents", Value::Null);
        let conditions = |kind, status| ("status", "conditions", condition(kind, status));
        let cases = [
            (vec![], Progress::UnderWay),
            (vec![updated(), request()], Progress::UnderWay),
            (vec![updated(), conditions("Ready", "False")], Progress::UnderWay),
            (vec![conditions("Stalled", "True")], Progress::Stalled),
            (vec![updated()], Progress::Done),
        ];
        for (changes, expected) in cases {
            assert_eq!(progress(&cluster(&changes)), expected, "{changes:?}");
        }
    }
}
