# Nothing can connect to one of two primaries, but it can still connect to the other.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 8, volumes: false}
seed: 7
stormEnds: 73250
faults:
- {at: 65500, fault: BlockInbound, shard: 1, pod: Primary}
