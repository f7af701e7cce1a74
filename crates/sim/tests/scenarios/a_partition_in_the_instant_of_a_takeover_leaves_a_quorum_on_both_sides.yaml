# A partition begins just as an agent has promoted its replica. The old primary starts on the side that has not heard, and votes.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 9, volumes: true}
seed: 89
jitter: true
stormEnds: 38500
knownLimit: PartitionDuringTakeover
faults:
- {at: 4000, fault: Rebuild, shard: 0, pod: Primary}
- {at: 4500, fault: NeverSchedule, shard: 2, pod: Primary}
- {at: 10750, fault: SlowLoading, shard: 0, pod: Primary, value: 4050}
- {at: 12000, fault: ForceDeletePod, shard: 1, pod: Primary}
- {at: 12250, fault: BlockOutbound, shard: 1, pod: Primary}
- {at: 13000, fault: Partition, shard: 3, pod: LastReplica}
