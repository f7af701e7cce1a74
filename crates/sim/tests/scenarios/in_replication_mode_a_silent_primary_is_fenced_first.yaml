# The primary is cut off, with clients on its side.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: false}
stormEnds: 80000
faults:
- {at: 6500, fault: SetShards, value: 3}
- {at: 39500, fault: Partition, shard: 0, pod: Primary}
