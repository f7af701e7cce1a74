# A replica starts empty, syncs, is promoted by a stopping primary and crashes, all before its agent has saved its state again.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 8, volumes: true}
seed: 91
jitter: true
stormEnds: 40250
faults:
- {at: 14000, fault: CrashAfterSync, shard: 0, pod: Primary}
- {at: 16250, fault: KillContainer, shard: 0, pod: Primary}
- {at: 18500, fault: DamageDisk, shard: 0, pod: LastReplica}
- {at: 19500, fault: DeleteShard, shard: 0, pod: Primary}
