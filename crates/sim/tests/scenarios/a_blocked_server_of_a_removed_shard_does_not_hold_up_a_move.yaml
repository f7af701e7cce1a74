# A new shard's files are damaged while it imports its first slots. Then it leaves the spec, with the move still open.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 4774140
jitter: true
stormEnds: 83250
faults:
- {at: 5250, fault: SetShards, value: 4}
- {at: 10000, fault: BlockOutbound, shard: 0, pod: Primary}
- {at: 56000, fault: DamageDisk, shard: 10, pod: Replica}
- {at: 78500, fault: SetShards, value: 2}
