# Three primaries join their replicas beyond a partition, and are stopped. Those replicas have long suspected the other two.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 8, volumes: false}
seed: 4506001
jitter: false
stormEnds: 82250
faults:
- {at: 8000, fault: PartitionWithKubelet, shard: 0, pod: LastReplica}
- {at: 16250, fault: Partition, shard: 3, pod: Primary}
- {at: 16500, fault: DeleteEverything}
