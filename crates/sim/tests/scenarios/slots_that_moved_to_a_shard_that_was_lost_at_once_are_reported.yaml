# A new shard gets its first slots, and its only pod is deleted before the operator or the source has heard of that.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 9, volumes: false}
seed: 74
jitter: true
stormEnds: 81250
faults:
- {at: 4500, fault: SetShards, value: 3}
- {at: 9250, fault: DeleteShard, shard: 16, pod: Primary}
- {at: 9750, fault: DeleteShard, shard: 38, pod: Replica}
- {at: 12750, fault: SetLiveSetting, value: 1}
- {at: 24000, fault: RestartAll}
- {at: 73250, fault: Partition, shard: 33, pod: Primary}
