//! The lines of `status` about what has happened lately, and what is yet to come.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use valkey_operator::reconcile::describe_promotion;
use valkey_operator_api::{
    AutoscalingStatus, MaintenanceStatus, Promotion, PromotionCause, ValkeyClusterStatus,
};

use crate::style::{count, moment};

const SHOWN_FAILOVERS: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    last_backup: Option<LastBackup>,
    promotions: Vec<Promotion>,
    maintenance: Option<MaintenanceStatus>,
    autoscaling: Option<AutoscalingStatus>,
    outdated_agents: u16,
}

#[derive(Serialize)]
struct LastBackup {
    name: String,
    time: Time,
}

impl Summary {
    pub fn of(status: &ValkeyClusterStatus) -> Self {
        let backup = status.backup.clone().unwrap_or_default();
        let last_backup = backup.last_success.zip(backup.last_success_time);
        Self {
            last_backup: last_backup.map(|(name, time)| LastBackup { name, time }),
            promotions: status.promotions.clone(),
            maintenance: status.maintenance.clone(),
            autoscaling: status.autoscaling.clone(),
            outdated_agents: status.outdated_agents.unwrap_or_default(),
        }
    }

    pub fn lines(&self, now: Timestamp) -> Vec<String> {
        let mut lines = vec![match &self.last_backup {
            Some(LastBackup { name, time }) => {
                format!("Last backup: {name}, at {}", moment(time, now))
            }
            None => "Last backup: none".to_owned(),
        }];
        // Every rolling update makes switchovers, which would push the failures out of sight.
        let failovers = self.promotions.iter().filter(|it| it.cause != PromotionCause::Switchover);
        lines.extend(failovers.take(SHOWN_FAILOVERS).map(|failover| {
            format!("Failover at {}: {}", moment(&failover.time, now), describe_promotion(failover))
        }));
        if let Some(MaintenanceStatus { next_window, waiting }) = &self.maintenance {
            lines.push(match next_window {
                Some(time) => format!("Maintenance window: opens at {}", moment(time, now)),
                None => "Maintenance window: open".to_owned(),
            });
            lines.extend(waiting.iter().map(|work| format!("  Waits for it: {work}")));
        }
        lines.extend(self.autoscaling.as_ref().and_then(amounts));
        lines.extend((self.outdated_agents > 0).then(|| {
            let pods = count(self.outdated_agents, "pod");
            format!("Old agents: in {pods}, until kubectl valkey update-agents or another restart")
        }));
        lines
    }
}

fn amounts(status: &AutoscalingStatus) -> Option<String> {
    let amounts = [
        status.shards.map(|shards| count(shards, "shard")),
        status.replicas.map(|replicas| count(replicas, "replica") + " for each shard"),
        status.volume_size.as_ref().map(|size| format!("volumes of {}", size.0)),
    ];
    let amounts = Vec::from_iter(amounts.into_iter().flatten());
    (!amounts.is_empty()).then(|| format!("Autoscaling: {}", amounts.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn lines(status: Value) -> Vec<String> {
        Summary::of(&from_value(status).unwrap()).lines("2030-01-02T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn a_quiet_cluster_has_few_lines() {
        assert_eq!(
            lines(json!({"outdatedAgents": 0, "autoscaling": {}, "maintenance": {}})),
            ["Last backup: none", "Maintenance window: open"]
        );
    }

    #[test]
    fn switchovers_do_not_hide_a_failover() {
        let promotion = |cause| json!({"time": "2030-01-02T11:59:30Z", "shard": 1, "primary": "db-1-1", "previous": "db-1-0", "cause": cause, "writesMayBeLost": true});
        let status = json!({
            "backup": {"lastSuccess": "nightly", "lastSuccessTime": "2030-01-02T02:00:00Z"},
            "promotions": (["Switchover", "Switchover", "Switchover", "Election"].map(promotion)),
            "maintenance": {"nextWindow": "2030-01-05T12:00:00Z", "waiting": ["a rolling update"]},
            "autoscaling": {"shards": 4, "replicas": 1, "volumeSize": "12Gi"},
            "outdatedAgents": 6,
        });
        assert_eq!(
            lines(status),
            [
                "Last backup: nightly, at 2030-01-02T02:00:00Z (10 hours ago)",
                "Failover at 2030-01-02T11:59:30Z (less than a minute ago): Pod db-1-1 became primary of shard 1 \
                 in place of db-1-0 (Election). The last writes may have been lost.",
                "Maintenance window: opens at 2030-01-05T12:00:00Z (in 3 days)",
                "  Waits for it: a rolling update",
                "Autoscaling: 4 shards, 1 replica for each shard, volumes of 12Gi",
                "Old agents: in 6 pods, until kubectl valkey update-agents or another restart",
            ]
        );
    }
}
