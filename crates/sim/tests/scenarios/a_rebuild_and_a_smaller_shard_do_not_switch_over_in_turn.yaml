# The primary is to be rebuilt, and its replica is to leave because replicas is lowered to 0.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 5870350
jitter: true
stormEnds: 14000
faults:
- {at: 8250, fault: Rebuild, shard: 0, pod: Primary}
- {at: 9250, fault: Partition, shard: 0, pod: LastReplica}
- {at: 10500, fault: SetReplicas, value: 0}
