# The old primary hears the other shard for a moment, and would take writes again after the takeover.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 8, volumes: true}
seed: 6554748
jitter: true
stormEnds: 55750
faults:
- {at: 4750, fault: OutOfService}
- {at: 9000, fault: SetShards, value: 2}
- {at: 10250, fault: Partition, shard: 1, pod: Replica}
- {at: 14500, fault: Mend}
- {at: 14750, fault: PartitionWithKubelet, shard: 1, pod: Replica}
