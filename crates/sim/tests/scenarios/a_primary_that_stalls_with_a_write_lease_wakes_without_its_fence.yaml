# The lease runs out during the stall. The agent cannot close the fence until the server answers again.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 4406291
jitter: true
stormEnds: 68750
knownLimit: StalledServer
faults:
- {at: 4250, fault: SetLiveSetting, value: 0}
- {at: 4500, fault: FreezeOperator, value: 14251}
- {at: 12250, fault: SetShards, value: 4}
- {at: 15250, fault: Evict, shard: 0, pod: Replica}
- {at: 32500, fault: StallServer, shard: 0, pod: Primary, value: 15702}
