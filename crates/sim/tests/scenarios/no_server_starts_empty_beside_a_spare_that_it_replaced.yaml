# A spare was primary when it was cut off, and was replaced. Its replacement lost its data, did not count it as a
# member, and started empty.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 8, volumes: false}
seed: 306
jitter: true
stormEnds: 67250
faults:
- {at: 7000, fault: RestartAll}
- {at: 16250, fault: Partition, shard: 0, pod: Primary}
- {at: 39250, fault: PowerOff, shard: 1, pod: Primary}
