# A lost shard waited for the volumes of removed shards, which were wanted again, and which waited for it so that they
# could be deleted.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 76
jitter: true
stormEnds: 77500
faults:
- {at: 4750, fault: SetLabel, value: 1}
- {at: 7750, fault: DeleteShard, shard: 0, pod: Replica}
- {at: 14750, fault: SetShards, value: 4}
- {at: 24500, fault: AddPersistence}
- {at: 27750, fault: BadSetting}
- {at: 30000, fault: SetShards, value: 1}
- {at: 34500, fault: DeleteShard, shard: 0, pod: LastReplica}
- {at: 66750, fault: SetShards, value: 3}
