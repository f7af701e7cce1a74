# A primary is cut off, and takes writes until it misses its quorum.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 9, volumes: true}
seed: 55
stormEnds: 51750
faults:
- {at: 13750, fault: Partition, shard: 3, pod: Primary}
