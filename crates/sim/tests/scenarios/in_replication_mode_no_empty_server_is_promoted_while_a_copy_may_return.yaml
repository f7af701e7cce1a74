# The primary is cut off, and then the replica comes back with no data.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: false}
jitter: true
stormEnds: 35250
faults:
- {at: 13500, fault: SetReplicas, value: 1}
- {at: 18000, fault: Partition, shard: 0, pod: Primary}
- {at: 20500, fault: LoseVolume, shard: 0, pod: Replica}
