# After a total loss, a failover waited for the volume of another shard's spare, which had been removed.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 1
jitter: false
stormEnds: 76250
faults:
- {at: 25250, fault: PowerOff, shard: 0, pod: LastReplica}
- {at: 36750, fault: AddPersistence}
- {at: 38500, fault: SetShards, value: 5}
- {at: 40250, fault: DeleteEverything}
