# A primary was cut off just before the other shard failed over, and joined that shard's old primary. The two were a
# quorum, and the operator replaced it too.
cluster: {mode: Cluster, shards: 2, replicas: 2, valkey: 9, volumes: false}
seed: 2018041
jitter: true
stormEnds: 86000
faults:
- {at: 10250, fault: Evict, shard: 1, pod: Replica}
- {at: 22000, fault: SlowLoading, shard: 0, pod: Primary, value: 8048}
- {at: 22250, fault: DeleteShard, shard: 0, pod: Primary}
- {at: 27500, fault: BadSetting}
- {at: 29750, fault: SetReplicas, value: 0}
- {at: 42750, fault: Partition, shard: 1, pod: Primary}
- {at: 59500, fault: PartitionWithKubelet, shard: 0, pod: Primary}
