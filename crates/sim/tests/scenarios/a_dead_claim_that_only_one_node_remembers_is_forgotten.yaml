# A replica takes shard 1 over during a partition, and is lost. The old primary forgets it and goes on. A member of
# shard 0, which was down meanwhile, still has the dead node as the owner in a higher epoch.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 9, volumes: false}
stormEnds: 71000
faults:
- {at: 30750, fault: Partition, shard: 0, pod: Replica}
- {at: 39000, fault: DeletePod, shard: 1, pod: LastReplica}
- {at: 49750, fault: SetReplicas, value: 2}
- {at: 63250, fault: KillServer, shard: 0, pod: Primary}
