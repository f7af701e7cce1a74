# A replica is removed, and then brought back from its volume and promoted. Had the old primary forgotten its ID, it
# would ignore that promotion for a minute.
cluster: {mode: Cluster, shards: 2, replicas: 2, valkey: 8, volumes: true}
seed: 109803
jitter: true
stormEnds: 62000
faults:
- {at: 8000, fault: Snapshot, shard: 0, pod: Replica}
- {at: 22750, fault: Snapshot, shard: 0, pod: Replica}
- {at: 39750, fault: SetReplicas, value: 0}
- {at: 42000, fault: DelayMounts, shard: 0, pod: Primary, value: 44267}
- {at: 42250, fault: LoseVolume, shard: 0, pod: Primary}
- {at: 56250, fault: StallServer, shard: 0, pod: Primary, value: 18206}
