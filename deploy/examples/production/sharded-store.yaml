# A durable store of up to 6 GiB in three shards, for cluster-aware clients with TLS.
# Applications use the Secret `store.user.app`, and trust its `ca.crt`.
#
# Name your own bucket below, and create the Secret with its credentials first:
#   kubectl create secret generic store-backups \
#     --from-file=AWS_ACCESS_KEY_ID --from-file=AWS_SECRET_ACCESS_KEY
apiVersion: valkey-operator.rs/v1alpha1
kind: ValkeyCluster
metadata:
  name: store
spec:
  mode: Cluster
  shards: 3
  replicas: 1 # for each shard, besides its primary
  image: docker.io/valkey/valkey:9.1.0
  resources:
    requests: {cpu: 500m}
    limits: {memory: 4Gi} # twice the data of one shard
  persistence:
    size: 8Gi # add storageClassName if you have no default StorageClass
  deletionProtection: true
  scheduling:
    spread: RequireZones # or RequireNodes, if your nodes have no zones
  users:
    - name: app
      preset: ReadWrite
  tls:
    required: true
  networkPolicy: {} # allows the pods of this namespace
  metrics: {}
  backup:
    destination:
      s3: {bucket: acme-backups, region: eu-west-1}
      path: valkey
      credentialsSecret: store-backups
    schedule: "0 3 * * *" # UTC
    keep: 14
    drillSchedule: "@weekly"
