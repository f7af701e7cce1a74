# Most primaries are beyond a partition, and have replaced the one that we see. That one is stalled. A takeover on our
# side would let it write when it wakes.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 1068
stormEnds: 77750
faults:
- {at: 8000, fault: PartitionWithKubelet, shard: 1, pod: LastReplica}
- {at: 9750, fault: Partition, shard: 0, pod: Primary}
- {at: 42250, fault: Evict, shard: 0, pod: Primary}
- {at: 44500, fault: StallServer, shard: 1, pod: Primary, value: 23441}
