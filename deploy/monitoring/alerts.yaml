groups:
  - name: valkey-operator
    rules:
      - alert: ValkeyOperatorDown
        expr: 'absent(valkey_operator_leader == 1)'
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The operator has no leader, so nothing is repaired and some failovers wait.'
          runbook_url: docs/how-to/runbooks.md#valkeyoperatordown
      - alert: ValkeyUnavailable
        expr: 'valkey_cluster_available == 0 unless on (namespace, name) valkey_cluster_condition{reason="Restoring"}'
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.name }} has a shard that takes no writes.'
          runbook_url: docs/how-to/runbooks.md#valkeyunavailable
      - alert: ValkeyStalled
        expr: 'valkey_cluster_condition{type="Stalled"} == 1'
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.name }} needs your action: {{ $labels.reason }}.'
          runbook_url: docs/how-to/runbooks.md#valkeystalled
      - alert: ValkeyDegraded
        expr: 'valkey_cluster_pods_in_sync < valkey_cluster_pods_wanted'
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.name }} has a pod that is missing or out of sync.'
          runbook_url: docs/how-to/runbooks.md#valkeydegraded
      - alert: ValkeyWritesMayBeLost
        expr: 'time() - valkey_cluster_last_lossy_promotion_timestamp_seconds < 1800'
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.name }} replaced a primary in a way that can lose writes.'
          runbook_url: docs/how-to/runbooks.md#valkeywritesmaybelost
      - alert: ValkeyMemoryFilling
        expr: 'valkey_cluster_memory_used_bytes / valkey_cluster_memory_limit_bytes > 0.9'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Shard {{ $labels.shard }} of {{ $labels.namespace }}/{{ $labels.name }} is near maxmemory, where writes stop.'
          runbook_url: docs/how-to/runbooks.md#valkeymemoryfilling
      - alert: ValkeyDiskFilling
        expr: 'valkey_cluster_disk_used_ratio > 0.8'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'A volume of shard {{ $labels.shard }} of {{ $labels.namespace }}/{{ $labels.name }} is over 80% full.'
          runbook_url: docs/how-to/runbooks.md#valkeydiskfilling
      - alert: ValkeyBackupFailing
        expr: 'valkey_cluster_condition{reason="BackupFailed"} == 1'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The last scheduled backup of {{ $labels.namespace }}/{{ $labels.name }} has failed or is stuck.'
          runbook_url: docs/how-to/runbooks.md#valkeybackupfailing
      - alert: ValkeyBackupOverdue
        # A new leader's series continues the old one's, so that the hour does not begin again.
        expr: 'max by (namespace, name) (last_over_time(valkey_cluster_backup_due_timestamp_seconds[5m])) < time()'
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'The scheduled backup of {{ $labels.namespace }}/{{ $labels.name }} is over an hour late.'
          runbook_url: docs/how-to/runbooks.md#valkeybackupoverdue
      - alert: ValkeyDrillFailed
        expr: 'max by (namespace, name) (valkey_cluster_drill_failed or valkey_cluster_condition{reason="DrillFailed"}) == 1'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The last restore drill of {{ $labels.namespace }}/{{ $labels.name }} has failed or is stuck.'
          runbook_url: docs/how-to/runbooks.md#valkeydrillfailed
      - alert: ValkeyCertificateExpiring
        expr: 'valkey_cluster_certificate_expiry_timestamp_seconds - time() < 7 * 86400'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'A certificate of {{ $labels.namespace }}/{{ $labels.name }} expires within a week.'
          runbook_url: docs/how-to/runbooks.md#valkeycertificateexpiring
