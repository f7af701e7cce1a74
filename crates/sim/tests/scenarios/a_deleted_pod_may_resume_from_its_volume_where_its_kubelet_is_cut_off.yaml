# A primary crashes just before its node and kubelet are cut off. Its pod is then deleted, which that kubelet never hears.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 8, volumes: true}
seed: 6118774
jitter: false
stormEnds: 87250
faults:
- {at: 32750, fault: Evict, shard: 1, pod: Primary}
- {at: 44750, fault: KillContainer, shard: 1, pod: Primary}
- {at: 45000, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 46250, fault: NeverSchedule, shard: 1, pod: Replica}
- {at: 59250, fault: DeleteShard, shard: 0, pod: LastReplica}
