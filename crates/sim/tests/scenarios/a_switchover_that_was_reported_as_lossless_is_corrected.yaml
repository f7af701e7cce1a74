# A replica is elected beyond a partition and lost. The old primary switches over, and only then learns that it had been cut off.
cluster: {mode: Cluster, shards: 3, replicas: 2, valkey: 9, volumes: false}
seed: 2
jitter: false
stormEnds: 43750
faults:
- {at: 7500, fault: NeverSchedule, shard: 2, pod: Primary}
- {at: 11000, fault: Partition, shard: 1, pod: LastReplica}
- {at: 21000, fault: KillServer, shard: 0, pod: Primary}
- {at: 24750, fault: Rebuild, shard: 1, pod: Primary}
- {at: 25750, fault: KillServer, shard: 2, pod: Primary}
- {at: 28000, fault: ForceDeletePod, shard: 1, pod: Replica}
