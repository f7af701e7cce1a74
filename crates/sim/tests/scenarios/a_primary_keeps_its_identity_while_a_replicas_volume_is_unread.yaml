# A primary's files are damaged while its replica is down. The primary before it comes back first, with older data.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 8, volumes: true}
seed: 1
jitter: false
stormEnds: 57500
faults:
- {at: 4250, fault: BlockInbound, shard: 0, pod: Primary}
- {at: 10000, fault: PowerOff, shard: 0, pod: Primary}
- {at: 26000, fault: PowerOff, shard: 0, pod: LastReplica}
- {at: 26500, fault: DamageDisk, shard: 0, pod: Primary}
- {at: 29750, fault: SetReplicas, value: 0}
- {at: 30250, fault: OutOfService}
- {at: 53250, fault: KillContainer, shard: 0, pod: Replica}
