rule_files: [alerts.yaml]
tests:
  - name: each alert fires on its trouble
    interval: 1m
    input_series:
      - {series: 'valkey_operator_leader{}', values: 0x60}
      - {series: 'valkey_cluster_available{namespace="shop", name="sick"}', values: 0x60}
      - {series: 'valkey_cluster_condition{namespace="shop", name="sick", type="Stalled", reason="NodeDown"}', values: 1x60}
      - {series: 'valkey_cluster_pods_in_sync{namespace="shop", name="sick"}', values: 5x60}
      - {series: 'valkey_cluster_last_lossy_promotion_timestamp_seconds{namespace="shop", name="sick"}', values: 600x60}
      - {series: 'valkey_cluster_memory_used_bytes{namespace="shop", name="sick", shard="0"}', values: 95x60}
      - {series: 'valkey_cluster_disk_used_ratio{namespace="shop", name="sick", shard="0"}', values: 0.9x60}
      - {series: 'valkey_cluster_condition{namespace="shop", name="sick", type="Warning", reason="BackupFailed"}', values: 1x60}
      - {series: 'valkey_cluster_certificate_expiry_timestamp_seconds{namespace="shop", name="sick"}', values: 86400x60}
      - {series: 'valkey_cluster_pods_wanted{namespace="shop", name="sick"}', values: 6x60}
      - {series: 'valkey_cluster_memory_limit_bytes{namespace="shop", name="sick", shard="0"}', values: 100x60}
    alert_rule_test:
      - eval_time: 20m
        alertname: ValkeyOperatorDown
        exp_alerts:
          - exp_labels: {severity: "critical"}
            exp_annotations: {summary: 'The operator has no leader, so nothing is repaired and some failovers wait.', runbook_url: 'docs/how-to/runbooks.md#valkeyoperatordown'}
      - eval_time: 20m
        alertname: ValkeyUnavailable
        exp_alerts:
          - exp_labels: {severity: "critical", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'shop/sick has a shard that takes no writes.', runbook_url: 'docs/how-to/runbooks.md#valkeyunavailable'}
      - eval_time: 20m
        alertname: ValkeyStalled
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick", type: "Stalled", reason: "NodeDown"}
            exp_annotations: {summary: 'shop/sick needs your action: NodeDown.', runbook_url: 'docs/how-to/runbooks.md#valkeystalled'}
      - eval_time: 20m
        alertname: ValkeyDegraded
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'shop/sick has a pod that is missing or out of sync.', runbook_url: 'docs/how-to/runbooks.md#valkeydegraded'}
      - eval_time: 20m
        alertname: ValkeyWritesMayBeLost
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'shop/sick replaced a primary in a way that can lose writes.', runbook_url: 'docs/how-to/runbooks.md#valkeywritesmaybelost'}
      - eval_time: 20m
        alertname: ValkeyMemoryFilling
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick", shard: "0"}
            exp_annotations: {summary: 'Shard 0 of shop/sick is near maxmemory, where writes stop.', runbook_url: 'docs/how-to/runbooks.md#valkeymemoryfilling'}
      - eval_time: 20m
        alertname: ValkeyDiskFilling
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick", shard: "0"}
            exp_annotations: {summary: 'A volume of shard 0 of shop/sick is over 80% full.', runbook_url: 'docs/how-to/runbooks.md#valkeydiskfilling'}
      - eval_time: 20m
        alertname: ValkeyBackupFailing
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick", type: "Warning", reason: "BackupFailed"}
            exp_annotations: {summary: 'The last scheduled backup of shop/sick has failed or is stuck.', runbook_url: 'docs/how-to/runbooks.md#valkeybackupfailing'}
      - eval_time: 20m
        alertname: ValkeyCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'A certificate of shop/sick expires within a week.', runbook_url: 'docs/how-to/runbooks.md#valkeycertificateexpiring'}
  - name: a backup is overdue after an hour, whichever replica leads
    interval: 1m
    input_series:
      - {series: 'valkey_cluster_backup_due_timestamp_seconds{namespace="shop", name="sick", pod="a"}', values: 600x40 stale}
      - {series: 'valkey_cluster_backup_due_timestamp_seconds{namespace="shop", name="sick", pod="b"}', values: _x42 600x60}
      - {series: 'valkey_cluster_backup_due_timestamp_seconds{namespace="shop", name="well"}', values: 600x50 87000x60}
    alert_rule_test:
      - {eval_time: 65m, alertname: ValkeyBackupOverdue, exp_alerts: []}
      - eval_time: 75m
        alertname: ValkeyBackupOverdue
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'The scheduled backup of shop/sick is over an hour late.', runbook_url: 'docs/how-to/runbooks.md#valkeybackupoverdue'}
  - name: a drill that has failed fires until one passes
    interval: 1m
    input_series:
      - {series: 'valkey_cluster_drill_failed{namespace="shop", name="sick"}', values: 1x20 0x20}
      - {series: 'valkey_cluster_drill_failed{namespace="shop", name="well"}', values: 0x40}
    alert_rule_test:
      - eval_time: 15m
        alertname: ValkeyDrillFailed
        exp_alerts:
          - exp_labels: {severity: "warning", namespace: "shop", name: "sick"}
            exp_annotations: {summary: 'The last restore drill of shop/sick has failed or is stuck.', runbook_url: 'docs/how-to/runbooks.md#valkeydrillfailed'}
      - {eval_time: 25m, alertname: ValkeyDrillFailed, exp_alerts: []}
  - name: none fires on a failover, a roll or a restore
    interval: 1m
    input_series:
      - {series: 'valkey_operator_leader{}', values: 1x60}
      - {series: 'valkey_cluster_available{namespace="shop", name="well"}', values: 1 1 0 1x60}
      - {series: 'valkey_cluster_pods_in_sync{namespace="shop", name="well"}', values: 5x9 6x60}
      - {series: 'valkey_cluster_pods_wanted{namespace="shop", name="well"}', values: 6x60}
      - {series: 'valkey_cluster_memory_used_bytes{namespace="shop", name="well"}', values: 50x60}
      - {series: 'valkey_cluster_memory_limit_bytes{namespace="shop", name="well"}', values: 100x60}
      - {series: 'valkey_cluster_available{namespace="shop", name="new"}', values: 0x60}
      - {series: 'valkey_cluster_condition{namespace="shop", name="new", type="Reconciling", reason="Restoring"}', values: 1x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}
