# One shard becomes five. A partition begins while the moves to two of them end, and cuts most of the earlier primaries off.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 0
jitter: true
stormEnds: 79500
faults:
- {at: 11250, fault: SlowGossip, value: 13}
- {at: 13500, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 20000, fault: Mend}
- {at: 25000, fault: SetShards, value: 5}
- {at: 32250, fault: SetReplicas, value: 2}
- {at: 33250, fault: Partition, shard: 52, pod: LastReplica}
