# A partition begins in the instant in which a stalled primary is replaced. When it wakes, its vote gives that side a quorum too.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 8, volumes: true}
seed: 5396194
jitter: true
stormEnds: 50500
knownLimit: PartitionDuringTakeover
faults:
- {at: 7250, fault: SetLiveSetting, value: 2}
- {at: 15000, fault: SlowLoading, shard: 0, pod: Primary, value: 3583}
- {at: 17250, fault: BlockOutbound, shard: 4, pod: Primary}
- {at: 17750, fault: KillContainer, shard: 2, pod: Primary}
- {at: 20500, fault: RestartAll}
- {at: 23250, fault: FreezeOperator, value: 677}
- {at: 25000, fault: StallServer, shard: 3, pod: Primary, value: 17767}
- {at: 32250, fault: PartitionWithKubelet, shard: 4, pod: LastReplica}
