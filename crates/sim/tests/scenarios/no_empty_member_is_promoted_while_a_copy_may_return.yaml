# A shard's only pod is cut off, and then the shard gets new, empty members.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 9, volumes: true}
seed: 69
stormEnds: 81250
faults:
- {at: 19750, fault: Partition, shard: 0, pod: LastReplica}
- {at: 51500, fault: SetReplicas, value: 2}
