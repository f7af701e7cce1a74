# A primary resumes from its volume, takes a write under a lease, and is evicted again before any replica has linked to it.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 5902904
jitter: true
stormEnds: 48250
faults:
- {at: 6000, fault: SetShards, value: 4}
- {at: 6750, fault: RestartAll}
- {at: 27250, fault: Evict, shard: 0, pod: Primary}
- {at: 44250, fault: Evict, shard: 0, pod: Primary}
