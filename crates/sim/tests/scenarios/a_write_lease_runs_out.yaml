# The primary is cut off while it holds a write lease. The operator waits for that to end, so it must.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 98
stormEnds: 26250
faults:
- {at: 5250, fault: BlockInbound, shard: 0, pod: Primary}
