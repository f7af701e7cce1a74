# A new shard's only pod loses power while it imports its first slots. Its agent blocks the start, and the move waits for it.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: false}
seed: 0
jitter: false
stormEnds: 83500
faults:
- {at: 33000, fault: BlockOutbound, shard: 0, pod: Primary}
- {at: 47500, fault: SetShards, value: 4}
- {at: 74750, fault: PowerOff, shard: 7, pod: Primary}
