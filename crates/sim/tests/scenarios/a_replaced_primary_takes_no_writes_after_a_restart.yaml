# A primary is replaced beyond a partition, and restarts there from its volume. Nobody can tell it so.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: true}
seed: 8796
stormEnds: 82250
faults:
- {at: 66750, fault: Partition, shard: 2, pod: Primary}
- {at: 68250, fault: DeleteEverything}
