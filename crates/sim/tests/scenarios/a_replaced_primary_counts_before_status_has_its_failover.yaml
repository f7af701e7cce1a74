# Two of four primaries are cut off. A third joins them between the first takeover and the second.
cluster: {mode: Cluster, shards: 4, replicas: 2, valkey: 8, volumes: true}
seed: 16
jitter: true
stormEnds: 87750
faults:
- {at: 4500, fault: Snapshot, shard: 0, pod: Replica}
- {at: 5000, fault: SlowGossip, value: 22}
- {at: 6500, fault: KillContainer, shard: 2, pod: LastReplica}
- {at: 9500, fault: PartitionWithKubelet, shard: 0, pod: Replica}
- {at: 11750, fault: FreezeOperator, value: 6143}
- {at: 12500, fault: ApiAway, value: 57095}
- {at: 20250, fault: Partition, shard: 0, pod: Primary}
