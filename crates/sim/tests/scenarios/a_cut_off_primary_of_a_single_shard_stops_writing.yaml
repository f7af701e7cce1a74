# Nothing can connect to the primary any more, so its replica is promoted. Without the fence the old one would write on.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 98
stormEnds: 26250
faults:
- {at: 5250, fault: BlockInbound, shard: 0, pod: Primary}
