# A replica was elected beyond a partition, and its pod deleted by force. Its old primary was made to forget it, and so
# did not yield when it had its quorum back.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
seed: 0
jitter: false
stormEnds: 68500
faults:
- {at: 8750, fault: Evict, shard: 2, pod: Primary}
- {at: 23750, fault: PartitionWithKubelet, shard: 1, pod: Replica}
- {at: 30000, fault: ForceDeletePod, shard: 1, pod: Replica}
- {at: 44250, fault: PartitionWithKubelet, shard: 1, pod: Primary}
