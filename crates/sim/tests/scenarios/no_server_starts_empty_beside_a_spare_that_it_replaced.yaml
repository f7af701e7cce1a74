# A spare was primary when it was cut off, and was replaced. Its replacement lost its data, did not count it as a
# member, and started empty.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 8, volumes: false}
seed: 932002
jitter: true
stormEnds: 67250
faults:
- {at: 6750, fault: RestartAll}
- {at: 17500, fault: Partition, shard: 0, pod: Primary}
- {at: 37750, fault: PowerOff, shard: 1, pod: Primary}
