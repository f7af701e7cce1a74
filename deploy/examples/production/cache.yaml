# A cache of up to 600 MiB, for any client. Its data is in memory only, and it evicts keys when full.
# Applications use the Secret `cache.user.app`.
apiVersion: valkey-operator.rs/v1alpha1
kind: ValkeyCluster
metadata:
  name: cache
spec:
  mode: Replication
  replicas: 1 # besides the primary, so that a drain or a crash does not empty the cache
  image: docker.io/valkey/valkey:9.1.0
  resources:
    requests: {cpu: 250m}
    limits: {memory: 1Gi} # maxmemory is 60% of this
  config:
    maxmemory-policy: allkeys-lru
  # Fails over sooner, and never refuses writes for lack of a replica. In a network partition the
  # old primary continues to take writes, which are then lost.
  fence: false
  scheduling:
    spread: RequireNodes
  users:
    - name: app
      preset: ReadWrite
  networkPolicy: {} # allows the pods of this namespace
  metrics: {}
