# A shard has long had no primary when an agent promotes one replica. The operator reads that one just before, and the other just
# after.
cluster: {mode: Cluster, shards: 3, replicas: 2, valkey: 9, volumes: true}
seed: 385
jitter: true
stormEnds: 39000
faults:
- {at: 3250, fault: BlockOutbound, shard: 1, pod: Primary}
- {at: 13500, fault: KillContainer, shard: 0, pod: Primary}
