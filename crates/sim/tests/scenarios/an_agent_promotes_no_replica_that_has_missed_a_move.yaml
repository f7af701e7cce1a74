# A replica is cut off while half of its primary's slots move. Both primaries then crash, and the partition heals.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 2
jitter: true
stormEnds: 48000
faults:
- {at: 20500, fault: SetShards, value: 2}
- {at: 27250, fault: Partition, shard: 0, pod: LastReplica}
- {at: 31250, fault: KillServer, shard: 0, pod: Primary}
- {at: 32750, fault: Evict, shard: 33, pod: Primary}
- {at: 34000, fault: FreezeOperator, value: 11906}
- {at: 37500, fault: KillServer, shard: 1, pod: Primary}
- {at: 41250, fault: SetFixedSetting, value: 2}
