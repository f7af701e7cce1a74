# It is handed the role out of sight, cut off and deleted by force, and goes on writing alone.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 6613406
jitter: true
stormEnds: 66000
faults:
- {at: 3000, fault: HideFromOperator, shard: 0, pod: Replica}
- {at: 3500, fault: Evict, shard: 0, pod: Primary}
- {at: 14750, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 18750, fault: ForceDeletePod, shard: 0, pod: Primary}
