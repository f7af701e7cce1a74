# While a primary's agent is stalled, its server is replaced and then promoted again. The agent sees a primary before
# and after.
cluster: {mode: Cluster, shards: 4, replicas: 1, valkey: 8, volumes: true}
seed: 52
jitter: true
stormEnds: 83250
faults:
- {at: 19500, fault: DeleteService}
- {at: 20750, fault: StallAgent, shard: 3, pod: Primary, value: 24554}
- {at: 22000, fault: KillServer, shard: 2, pod: Primary}
- {at: 31250, fault: ApiAway, value: 4244}
- {at: 31500, fault: LoseVolume, shard: 0, pod: Replica}
- {at: 40500, fault: DamageDisk, shard: 0, pod: Primary}
- {at: 41000, fault: FreezeOperator, value: 19967}
- {at: 42750, fault: Evict, shard: 3, pod: LastReplica}
- {at: 43750, fault: Switchover, shard: 0, pod: LastReplica}
- {at: 60000, fault: DamageDisk, shard: 0, pod: Primary}
