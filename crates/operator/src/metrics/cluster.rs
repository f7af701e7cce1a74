//! The gauges of one cluster.

use std::collections::BTreeSet;

use valkey_operator_api::{ValkeyClusterStatus, condition};
use valkey_operator_plan::Severity;
use valkey_operator_reconcile::snapshot::Shard;
use valkey_operator_reconcile::{Facts, Plan};

/// Each name follows `valkey_cluster_`.
pub const GAUGES: &[(&str, &str)] = &[
    ("ready", "Whether condition Ready is true"),
    (
        "available",
        "Whether condition Available is true. Absent while it is unknown, or the cluster hibernates",
    ),
    (
        "condition",
        "1 for each of Reconciling, Stalled and Warning that is present, with its reason",
    ),
    ("pods_in_sync", "Pods that hold a full copy of their shard"),
    ("pods_wanted", "Pods that the spec asks for"),
    ("slots_to_move", "Slots that have yet to move"),
    ("outdated_agents", "Pods that would get another agent if they were restarted"),
    ("keys", "Keys on a shard's primary"),
    ("memory_used_bytes", "What counts against maxmemory on a shard's primary"),
    ("memory_limit_bytes", "The maxmemory of a shard's primary, where reaching it stops writes"),
    ("replication_lag_bytes", "How far a shard's slowest replica is behind"),
    ("disk_used_ratio", "How full a shard's fullest volume is"),
    (
        "last_lossy_promotion_timestamp_seconds",
        "When a primary was last replaced in a way that can lose writes",
    ),
    (
        "last_backup_timestamp_seconds",
        "When the last backup was completed. 0 if one is scheduled and none has been",
    ),
    (
        "backup_due_timestamp_seconds",
        "When the schedule first asks for a backup after the last that was completed. 0 if none has been",
    ),
    (
        "last_proven_backup_timestamp_seconds",
        "When a drill last restored a backup. 0 if drills are scheduled and none has",
    ),
    ("drill_failed", "1 if the last drill could not restore its backup"),
    (
        "follow_lag_seconds",
        "The age of the oldest write of the source that the copier may not have applied",
    ),
    ("certificate_expiry_timestamp_seconds", "When the first of the served certificates expires"),
];

#[derive(Debug)]
pub struct Sample {
    pub name: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub value: f64,
}

fn present<const N: usize>(
    values: [(&'static str, Option<f64>); N],
    labels: Vec<(&'static str, String)>,
) -> impl Iterator<Item = Sample> {
    values.into_iter().filter_map(move |(name, value)| {
        Some(Sample { name, labels: labels.clone(), value: value? })
    })
}

pub fn of_conditions(status: &ValkeyClusterStatus) -> Vec<Sample> {
    let each = |found: &k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition| {
        let value = f64::from(found.status == "True");
        match found.type_.as_str() {
            condition::READY => Some(Sample { name: "ready", labels: Vec::new(), value }),
            condition::AVAILABLE
                if found.status == "Unknown"
                    || found.reason == valkey_operator_api::reason::HIBERNATED =>
            {
                None
            }
            condition::AVAILABLE => Some(Sample { name: "available", labels: Vec::new(), value }),
            _ => Some(Sample {
                name: "condition",
                labels: vec![("type", found.type_.clone()), ("reason", found.reason.clone())],
                value,
            }),
        }
    };
    status.conditions.iter().filter_map(each).collect()
}

/// A condition has only the first reason, and one warning must not hide another from an alert.
fn of_further_warnings(plan: &Plan, status: &ValkeyClusterStatus) -> impl Iterator<Item = Sample> {
    let is_first = |reason: &str| {
        status
            .conditions
            .iter()
            .any(|found| found.type_ == condition::WARNING && found.reason == reason)
    };
    let reasons = plan.findings_of(Severity::Warning).map(|finding| finding.reason);
    BTreeSet::from_iter(reasons.filter(|reason| !is_first(reason))).into_iter().map(|reason| {
        Sample {
            name: "condition",
            labels: vec![("type", condition::WARNING.to_owned()), ("reason", reason.to_owned())],
            value: 1.0,
        }
    })
}

pub fn of_cluster(facts: &Facts, plan: &Plan, status: &ValkeyClusterStatus) -> Vec<Sample> {
    let spec = &facts.blueprint.spec;
    let wanted = if spec.hibernated {
        0
    } else {
        spec.shards * u16::from(facts.blueprint.members_per_shard())
    };
    let certificates = status
        .shards
        .iter()
        .flat_map(|shard| &shard.members)
        .filter_map(|member| Some(member.certificate.as_ref()?.expires.0.as_second()));
    let last_backup = status
        .backup
        .as_ref()
        .and_then(|summary| Some(summary.last_success_time.as_ref()?.0.as_second() as f64));
    let (drill, has_drills) =
        (status.drill.as_ref(), spec.backup.as_ref().is_some_and(|it| it.drill_schedule.is_some()));
    let last_proven =
        drill.and_then(|last| Some(last.last_proven_time.as_ref()?.0.as_second() as f64));
    let whole = [
        (
            "pods_in_sync",
            Some(
                facts.shards.iter().map(|shard| facts.in_sync(shard).count()).sum::<usize>() as f64
            ),
        ),
        ("pods_wanted", Some(wanted.into())),
        ("slots_to_move", Some(status.slots_to_move.unwrap_or_default().into())),
        ("outdated_agents", Some(status.outdated_agents.unwrap_or_default().into())),
        (
            "last_lossy_promotion_timestamp_seconds",
            status
                .promotions
                .iter()
                .find(|promotion| promotion.writes_may_be_lost)
                .map(|promotion| promotion.time.0.as_second() as f64),
        ),
        (
            "last_backup_timestamp_seconds",
            last_backup.or(spec
                .backup
                .as_ref()
                .and_then(|policy| policy.schedule.as_ref())
                .map(|_| 0.0)),
        ),
        ("backup_due_timestamp_seconds", facts.next_backup_due().map(|time| time as f64)),
        ("last_proven_backup_timestamp_seconds", last_proven.or(has_drills.then_some(0.0))),
        ("drill_failed", drill.map(|last| u8::from(last.failure.is_some()).into())),
        (
            "follow_lag_seconds",
            status.follow.as_ref().and_then(|follow| Some(follow.lag_seconds? as f64)),
        ),
        ("certificate_expiry_timestamp_seconds", certificates.min().map(|time| time as f64)),
    ];
    of_conditions(status)
        .into_iter()
        .chain(of_further_warnings(plan, status))
        .chain(present(whole, Vec::new()))
        .chain(facts.shards.iter().flat_map(|shard| of_shard(facts, shard)))
        .collect()
}

fn of_shard(facts: &Facts, shard: &Shard) -> impl Iterator<Item = Sample> {
    let primary = facts.primary(shard).map(|(_, view)| &view.info);
    let disks = shard
        .members
        .iter()
        .filter_map(|member| member.agent.as_ref()?.disk)
        .map(|disk| disk.used_bytes as f64 / disk.total_bytes.max(1) as f64);
    let values = [
        ("keys", primary.map(|info| info.keys as f64)),
        ("memory_used_bytes", primary.map(|info| info.used_memory as f64)),
        (
            "memory_limit_bytes",
            primary
                .filter(|info| info.max_memory > 0 && !info.evicts)
                .map(|info| info.max_memory as f64),
        ),
        (
            "replication_lag_bytes",
            shard
                .members
                .iter()
                .filter_map(|member| facts.lag(shard, member))
                .max()
                .map(|lag| lag as f64),
        ),
        ("disk_used_ratio", disks.reduce(f64::max)),
    ];
    present(values, vec![("shard", shard.index.to_string())])
}

#[test]
fn each_warning_has_one_sample() {
    use valkey_operator_plan::{Finding, Pipeline, Stage};
    use valkey_operator_reconcile::{Step, Verdict};

    struct Warns;
    impl Stage<(), Step> for Warns {
        fn name(&self) -> &'static str {
            "warns"
        }

        fn plan(&self, (): &()) -> Vec<Verdict> {
            ["First", "Second", "Second"]
                .map(|reason| Verdict::warn(Finding::new(reason, "")))
                .into()
        }
    }
    let plan = Pipeline::new(|_: &(), _: &[&Step], _: &Step| Ok(())).then(Warns).plan(&());
    let first = serde_json::json!({"type": "Warning", "status": "True", "reason": "First", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = serde_json::from_value(serde_json::json!({"conditions": [first]})).unwrap();
    let samples = of_conditions(&status).into_iter().chain(of_further_warnings(&plan, &status));
    assert_eq!(
        Vec::from_iter(samples.map(|sample| sample.labels[1].1.clone())),
        ["First", "Second"]
    );
}

#[test]
fn every_gauge_is_in_the_manual() {
    let page = include_str!("../../../../docs/reference/metrics.md");
    let missing: Vec<_> = GAUGES
        .iter()
        .filter(|(name, _)| !page.contains(&format!("`valkey_cluster_{name}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
