# A primary that was cut off gets its quorum back from another, which still marks it as failed. The operator cannot reach it.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
seed: 15
jitter: true
stormEnds: 67250
faults:
- {at: 6250, fault: BlockInbound, shard: 1, pod: Primary}
- {at: 6750, fault: BlockOutbound, shard: 1, pod: Primary}
- {at: 9000, fault: BlockOutbound, shard: 2, pod: Primary}
