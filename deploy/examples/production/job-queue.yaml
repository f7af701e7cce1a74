# A job queue of up to 1 GiB, for Sidekiq, Celery or BullMQ. It keeps its data on volumes, and
# refuses writes when it is full instead of evicting jobs. Applications use the Secret `jobs.user.app`.
#
# It has no backups, because restoring a queue runs old jobs again. If it also holds schedules or
# other lasting data, add `backup` as docs/how-to/backups.md shows.
apiVersion: valkey-operator.rs/v1alpha1
kind: ValkeyCluster
metadata:
  name: jobs
spec:
  mode: Replication
  replicas: 2 # besides the primary, so that two copies remain while one pod is replaced
  image: docker.io/valkey/valkey:9.1.0
  resources:
    requests: {cpu: 500m}
    limits: {memory: 2Gi} # twice the longest backlog that you expect
  persistence:
    size: 4Gi # add storageClassName if you have no default StorageClass
  deletionProtection: true
  scheduling:
    spread: RequireNodes
  users:
    - name: app
      preset: ReadWrite
  networkPolicy: {} # allows the pods of this namespace
  metrics: {}
