# Both members lose power. The primary's disk lacks the only write, which the replica's has.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 19
jitter: true
stormEnds: 47500
knownLimit: KeysOnlyOnReplica
faults:
- {at: 3500, fault: PowerOff, shard: 0, pod: Primary}
- {at: 6000, fault: PartitionWithKubelet, shard: 0, pod: LastReplica}
- {at: 17500, fault: PowerOff, shard: 0, pod: Replica}
