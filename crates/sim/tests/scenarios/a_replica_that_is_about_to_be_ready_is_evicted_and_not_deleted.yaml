# A rolling update replaces a replica that has just synced, in the instant in which its primary is evicted.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 9, volumes: false}
seed: 64
jitter: true
stormEnds: 75000
faults:
- {at: 3500, fault: Evict, shard: 1, pod: LastReplica}
- {at: 5500, fault: SetFixedSetting, value: 1}
- {at: 7500, fault: Evict, shard: 1, pod: Replica}
- {at: 10000, fault: BadImage}
- {at: 12250, fault: Evict, shard: 0, pod: Primary}
