# A new shard gets its slots, fails over and restarts, all while the API server is away.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 3828753
jitter: false
stormEnds: 87500
faults:
- {at: 8500, fault: SetShards, value: 3}
- {at: 12250, fault: ApiAway, value: 46543}
- {at: 32750, fault: Partition, shard: 19, pod: Primary}
- {at: 37500, fault: Mend}
- {at: 54500, fault: DeleteShard, shard: 40, pod: Primary}
