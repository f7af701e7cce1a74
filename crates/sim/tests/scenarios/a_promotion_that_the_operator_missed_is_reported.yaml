# A shard changes its primary more than once between two stored statuses. The last change is harmless, and an earlier
# one was not.
cluster: {mode: Cluster, shards: 5, replicas: 2, valkey: 8, volumes: false}
seed: 31
jitter: true
stormEnds: 61500
faults:
- {at: 3750, fault: DeleteEverything}
- {at: 8750, fault: StallServer, shard: 4, pod: Replica, value: 7934}
- {at: 11500, fault: FreezeOperator, value: 9769}
- {at: 11750, fault: Switchover, shard: 3, pod: LastReplica}
- {at: 21500, fault: DeletePod, shard: 0, pod: Primary}
- {at: 30250, fault: DeletePod, shard: 3, pod: Replica}
- {at: 45250, fault: DeletePod, shard: 1, pod: Primary}
