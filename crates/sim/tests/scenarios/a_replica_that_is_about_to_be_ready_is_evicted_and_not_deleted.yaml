# A rolling update replaces a replica that has just synced, in the instant in which its primary is evicted.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 9, volumes: false}
seed: 1334
jitter: true
stormEnds: 75000
faults:
- {at: 4000, fault: Evict, shard: 1, pod: LastReplica}
- {at: 4250, fault: SetFixedSetting, value: 1}
- {at: 7250, fault: Evict, shard: 1, pod: Replica}
- {at: 10500, fault: BadImage}
- {at: 12000, fault: Evict, shard: 0, pod: Primary}
