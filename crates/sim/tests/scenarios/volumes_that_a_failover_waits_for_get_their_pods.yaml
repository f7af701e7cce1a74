# A lost shard waited for the volumes of removed shards, which were wanted again, and which waited for it so that they
# could be deleted.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 642
jitter: true
stormEnds: 77500
faults:
- {at: 7250, fault: SetLabel, value: 1}
- {at: 11750, fault: DeleteShard, shard: 0, pod: Replica}
- {at: 18250, fault: SetShards, value: 4}
- {at: 21750, fault: AddPersistence}
- {at: 29000, fault: BadSetting}
- {at: 32500, fault: SetShards, value: 1}
- {at: 35000, fault: DeleteShard, shard: 0, pod: LastReplica}
- {at: 68500, fault: SetShards, value: 3}
