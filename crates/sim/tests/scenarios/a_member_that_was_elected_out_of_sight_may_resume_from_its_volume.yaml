# A majority beyond a partition elects a replica, whose pod is then evicted. It comes back there, and makes a quorum again.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: true}
seed: 3605775
jitter: true
stormEnds: 83000
faults:
- {at: 3750, fault: RestartAll}
- {at: 4250, fault: SlowLoading, shard: 0, pod: Primary, value: 1764}
- {at: 10750, fault: BadImage}
- {at: 14750, fault: KillServer, shard: 0, pod: Primary}
- {at: 15750, fault: Evict, shard: 1, pod: LastReplica}
- {at: 27000, fault: Partition, shard: 1, pod: LastReplica}
- {at: 28250, fault: NeverSchedule, shard: 0, pod: Primary}
- {at: 29750, fault: Evict, shard: 1, pod: LastReplica}
