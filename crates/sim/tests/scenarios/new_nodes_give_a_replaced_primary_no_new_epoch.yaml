# The nodes of new shards met each other first, and took the epoch of a primary that had been replaced out of sight. It
# took a new one, and so won its shard back from the replica that had the last writes.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: true}
seed: 1
jitter: false
stormEnds: 85750
faults:
- {at: 6500, fault: PartitionWithKubelet, shard: 2, pod: Primary}
- {at: 12250, fault: BlockInbound, shard: 2, pod: Replica}
- {at: 14750, fault: PowerOff, shard: 0, pod: LastReplica}
- {at: 22750, fault: DeletePod, shard: 1, pod: Primary}
- {at: 26750, fault: DeleteEverything}
- {at: 46000, fault: SetShards, value: 5}
