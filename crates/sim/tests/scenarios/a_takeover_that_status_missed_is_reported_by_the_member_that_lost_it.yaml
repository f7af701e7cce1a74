# The operator took a shard over while the API was away. The new primary lost its data, the old one came back, and
# status never told of either.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 9, volumes: false}
seed: 502086
stormEnds: 88500
faults:
- {at: 5750, fault: BadImage}
- {at: 13250, fault: ApiAway, value: 27028}
- {at: 18750, fault: PartitionWithKubelet, shard: 1, pod: Primary}
- {at: 25000, fault: PowerOff, shard: 1, pod: LastReplica}
